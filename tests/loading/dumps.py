"""A small dump in the manner of each database's own tool."""

MYSQL = r"""-- MySQL dump 10.13
/*!40101 SET NAMES utf8mb4 */;
DROP TABLE IF EXISTS `a`;
CREATE TABLE `a` (
  `id` int(11) unsigned NOT NULL AUTO_INCREMENT,
  `name` varchar(20) CHARACTER SET utf8 DEFAULT NULL COMMENT 'it''s; a name',
  `level` enum('low','high') DEFAULT 'low',
  `seen` datetime,
  PRIMARY KEY (`id`),
  KEY `by_name` (`name`(5)) USING BTREE
) ENGINE=InnoDB AUTO_INCREMENT=4 DEFAULT CHARSET=utf8;
LOCK TABLES `a` WRITE;
INSERT INTO `a` VALUES (1,'O\'Neil; (x),(y)\n','low','2024-01-02 03:04:05'),(2,NULL,'high','0000-00-00 00:00:00');
INSERT INTO `a` (`name`) VALUES ('Zoë');
CREATE TABLE `b` (
  `a_id` int, `price` decimal(5,2), `raw` blob,
  CONSTRAINT `fk` FOREIGN KEY (`a_id`) REFERENCES `a` (`id`) ON DELETE CASCADE
) ENGINE=InnoDB;
INSERT INTO `b` VALUES (2,1.50,0x00FF);
DELIMITER ;;
CREATE TRIGGER t AFTER INSERT ON a FOR EACH ROW BEGIN SET @x = 1; INSERT INTO b VALUES (9,9,NULL); END ;;
DELIMITER ;
"""

POSTGRES = r"""-- PostgreSQL database dump
\restrict abc
SET client_encoding = 'UTF8';
CREATE TYPE public.mood AS ENUM ('sad', 'ok');
CREATE FUNCTION public.f() RETURNS void LANGUAGE sql AS $$ SELECT 1; INSERT INTO a VALUES (9); $$;
CREATE TABLE public.a (id integer NOT NULL, name character varying(20), ok boolean, mood public.mood);
CREATE TABLE public."B b" (a_id bigint, day date DEFAULT now(), note text);
COPY public.a (id, name, ok, mood) FROM stdin;
1	tab\there; \\	t	sad
2	\N	f	ok
\.
INSERT INTO public."B b" VALUES (1, '2024-01-02'::date, E'it\'s\n');
ALTER TABLE ONLY public.a ADD CONSTRAINT a_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public."B b" ADD CONSTRAINT fk FOREIGN KEY (a_id) REFERENCES public.a(id);
"""

SQLITE = r"""PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE [a b] (id INTEGER PRIMARY KEY AUTOINCREMENT, name NVARCHAR(9), boss REFERENCES [a b] (id));
INSERT INTO [a b] VALUES(1,replace('x\ny','\n',char(10)),NULL);
INSERT INTO [a b] (name, boss) VALUES('back\',1);
INSERT INTO sqlite_sequence VALUES('a b',2);
CREATE TRIGGER t AFTER INSERT ON [a b] BEGIN SELECT 1; INSERT INTO [a b] VALUES (9, 9, 9); END;
COMMIT;
"""
