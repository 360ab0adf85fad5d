-- A small lender, generated. Whether a loan defaults depends on its size beside the customer's income, on how
-- late the customer's earlier bills were paid, and on the district's unemployment. The newest loans are still open.
CREATE TEMPORARY MACRO chance(id, salt) AS (('0x' || md5(id || '/' || salt)[:8])::BIGINT + 0.5) / 4294967296;
CREATE TEMPORARY MACRO bell(id, salt) AS sqrt(-2 * ln(chance(id, salt))) * cos(2 * pi() * chance(id, salt || '+'));

CREATE TABLE district (district_id INTEGER PRIMARY KEY, region VARCHAR, unemployment DOUBLE);
CREATE TABLE customer (
    customer_id INTEGER PRIMARY KEY, district_id INTEGER REFERENCES district, age INTEGER, job VARCHAR, income INTEGER
);
CREATE TABLE bill (
    bill_id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customer, date DATE, amount INTEGER, days_late INTEGER
);
CREATE TABLE loan (
    loan_id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customer, date DATE, amount INTEGER, purpose VARCHAR,
    status VARCHAR, recovered INTEGER
);

INSERT INTO district
SELECT id, ['north', 'east', 'south', 'west'][id % 4 + 1], round(2 + id % 4 + 7 * chance(id, 'unemployment'), 1)
FROM range(1, 41) AS ids(id);

INSERT INTO customer
SELECT id, 1 + floor(40 * chance(id, 'district')), 20 + floor(50 * chance(id, 'age')),
    ['student', 'worker', 'clerk', 'manager'][grade + 1], round(exp(10 + 0.3 * grade + 0.25 * bell(id, 'income')), -2)
FROM (SELECT id, floor(4 * chance(id, 'job'))::INTEGER AS grade FROM range(1, 1501) AS ids(id));

-- No column holds how careless a customer is. It shows only in the bills.
INSERT INTO bill
SELECT id, customer_id, DATE '2020-01-01' + floor(1800 * chance(id, 'billed'))::INTEGER,
    round(exp(4.5 + 0.6 * bell(id, 'bill'))), greatest(0, round(3 + 8 * bell(customer_id, 'careless') + 5 * bell(id, 'late')))
FROM (SELECT id, 1 + floor(1500 * chance(id, 'payer'))::INTEGER AS customer_id FROM range(1, 15001) AS ids(id));

INSERT INTO loan
WITH asked AS (
    SELECT id, 1 + floor(1500 * chance(id, 'borrower'))::INTEGER AS customer_id, DATE '2022-01-01' + (id // 3)::INTEGER AS date,
        round(exp(9 + 0.6 * bell(id, 'loan')), -2) AS amount,
        ['car', 'home', 'study', 'travel'][1 + floor(4 * chance(id, 'purpose'))::INTEGER] AS purpose
    FROM range(1, 3201) AS ids(id)
), ended AS (
    SELECT asked.*, chance(id, 'status') < 1 / (1 + exp(
        1.9 - 1.1 * ln(amount / income) - 1.5 * bell(customer_id, 'careless') - 0.2 * unemployment
    )) AS defaulted
    FROM asked JOIN customer USING (customer_id) JOIN district USING (district_id)
)
SELECT id, customer_id, date, amount, purpose,
    CASE WHEN id > 3000 THEN NULL WHEN defaulted THEN 'default' ELSE 'repaid' END,
    CASE WHEN id > 3000 THEN NULL WHEN defaulted THEN round(amount * chance(id, 'recovered')) ELSE amount END
FROM ended ORDER BY id;

DROP MACRO bell;
DROP MACRO chance;
