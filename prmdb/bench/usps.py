"""Matrix completion: images of 1, 2 and 3 by pixel positions, with the lower half of some images hidden."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa

from prmdb.api import LFL
from prmdb.arrays import Floats, log_losses
from prmdb.bench import generated
from prmdb.bench.experiment import Report, Request
from prmdb.model.metrics import auc

SIZE, SHOWN, ZOOM = 16, 15, 4


def run(request: Request) -> Report:
    with request.database("usps", generated.digits) as con:
        con.execute(
            "DELETE FROM pixel WHERE image_id NOT IN (SELECT image_id FROM image WHERE digit IN (1, 2, 3))"
        )
        pixels = con.sql("SELECT image_id, ink FROM pixel ORDER BY image_id, position_id").fetchnumpy()
        ids, ink = pixels["image_id"][:: SIZE * SIZE], np.reshape(pixels["ink"], (-1, SIZE, SIZE))
        occluded = np.sort(
            np.random.default_rng(request.seed).permutation(len(ids))[: max(SHOWN, len(ids) // 10)]
        )
        hidden = f"image_id IN ({', '.join(map(str, ids[occluded]))}) AND position_id >= {SIZE * SIZE // 2}"
        # As in the slides, the model knows only ids: neither the digit nor where a position lies.
        model = LFL(where=f"NOT ({hidden})", side_information=False, **request.options()).fit(
            con, "pixel.ink"
        )
        found = model.predict(where=hidden).sort_by([("image_id", "ascending"), ("position_id", "ascending")])

    truth = ink[occluded, SIZE // 2 :]
    completed = found["p_true"].to_numpy().reshape(truth.shape)
    usual = np.broadcast_to(np.delete(ink, occluded, axis=0)[:, SIZE // 2 :].mean(axis=0), truth.shape)
    rows = []
    for method, chances in {"each position's mean": usual.ravel(), "LFL": completed.ravel()}.items():
        losses = log_losses(np.column_stack([1 - chances, chances]), truth.ravel().astype(int))
        right = np.mean((chances > 0.5) == truth.ravel())
        rows.append(
            {
                "method": method,
                "log_loss": losses.mean(),
                "accuracy": right,
                "auc": auc(chances, truth.ravel()),
            }
        )

    shown = np.linspace(0, len(occluded) - 1, SHOWN).astype(int)
    whole = ink[occluded[shown]].astype(float)
    lower_halves = [np.full_like(completed[shown], 0.2), completed[shown], whole[:, SIZE // 2 :]]
    path = request.picture or Path("usps.png")
    save_png(path, _sheet([np.concatenate([whole[:, : SIZE // 2], half], axis=1) for half in lower_halves]))
    notes = [
        f"The lower half of {len(occluded):,} of {len(ids):,} images was hidden. The slides give only a picture.",
        f"{path} shows some as given, as completed, and as they are.",
    ]
    return Report(pa.Table.from_pylist(rows), notes)


def _sheet(rows: list[Floats]) -> Floats:
    """Rows of images as one picture, dark on light, with lines between."""
    framed = np.pad(np.array(rows), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=0.08)
    return np.kron(1 - np.block([list(row) for row in framed]), np.ones((ZOOM, ZOOM)))


def save_png(path: Path, greys: Floats) -> None:
    """Write greys from 0 to 1. Plain enough to need no imaging library."""
    lines = np.pad(np.rint(255 * greys).astype(np.uint8), [(0, 0), (1, 0)])  # Each starts with "no filter".
    header = struct.pack(">IIBBBBB", greys.shape[1], greys.shape[0], 8, 0, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(lines.tobytes()), b"IEND"]
    framed = [
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    ]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
