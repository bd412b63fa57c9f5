"""Random tables, in random dialects and with random damage, give their values or an error."""

import csv
import io

import numpy as np
import pytest

import stridewise as sw
from tests.io.oracles import assert_same

BAD_CELLS = ["", "NA", "-", "#NV", "#DIV/0!", "########", "<0.1", "x=1.5", "1.2.3", "n.d.", "5%"]
TITLES = ["", "", "Layer 3 output\n", "# note, 5\n", "Größe\n\n"]


def random_table(rng):
    values = rng.integers(-2000, 2000, rng.integers(1, 5, 2))
    return values if rng.random() < 0.3 else (values / 8).astype(np.float32)


def spelled(rng, table):
    """Return the cells, and a delimiter that goes with their decimal mark."""
    pattern = rng.choice(["%s", "%.3f", "%e"]) if table.dtype.kind == "f" else "%d"
    delimiter = str(rng.choice(list(",;\t |")))
    point = "," if delimiter != "," and rng.random() < 0.3 else "."
    return [[(pattern % x).replace(".", point) for x in row] for row in table], delimiter


def saved(rng, cells, delimiter):
    stream = io.StringIO(newline="")
    stream.write(rng.choice(TITLES))
    writer = csv.writer(
        stream,
        delimiter=delimiter,
        lineterminator=str(rng.choice(["\n", "\r\n", "\r", "\n\n"])),
        quoting=csv.QUOTE_ALL if rng.random() < 0.2 else csv.QUOTE_MINIMAL,
    )
    if rng.random() < 0.5:
        writer.writerow(f"c{column}" for column in range(len(cells[0])))
    writer.writerows(cells)
    return io.BytesIO(stream.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))


def test_a_sound_table_gives_its_values_or_asks_what_its_commas_mean(rng):
    asked = 0
    for _ in range(1500):
        table = random_table(rng)
        cells, delimiter = spelled(rng, table)
        stream = saved(rng, cells, delimiter)
        try:
            found = sw.load(stream, format="csv")
        except sw.FormatError as error:
            asked += "--comma" in str(error) or pytest.fail(f"{error}: {stream.getvalue()}")
            found = sw.load(
                stream, format="csv", comma="columns" if delimiter == "," else "decimal"
            )
        if table.shape[1] == 1 and found.size == 2 * table.size:
            assert b"c" not in stream.getvalue()  # a bare 1,5 is how we write two integers
        else:
            assert_same(found, table.ravel() if 1 in table.shape else table)
    assert asked < 200


def test_a_table_with_bad_cells_is_refused(rng):
    for _ in range(3000):
        table = random_table(rng)
        (rows, columns), (cells, delimiter) = table.shape, spelled(rng, table)
        bad = np.zeros(table.shape, bool)
        match rng.integers(3):
            case 0:
                bad[rng.integers(rows), rng.integers(columns)] = True
            case 1:
                bad[rng.integers(rows)] = True
            case 2:
                bad[range(rows), rng.integers(columns, size=rows)] = True
        cell = rng.choice(BAD_CELLS)
        # Blanks cannot show an empty cell, and an empty column at the edge is only a margin.
        if not cell and (delimiter == " " or bad[:, 0].all() or bad[:, -1].all()):
            continue
        stream = saved(rng, np.where(bad, cell, cells).tolist(), delimiter)
        with pytest.raises(sw.FormatError) as caught:
            pytest.fail(f"{sw.load(stream, format='csv')} from {stream.getvalue()}")
        assert "line" in str(caught.value), stream.getvalue()


@pytest.mark.parametrize("format", ["text", "csv", "tsv"])
def test_what_we_write_is_never_in_doubt(rng, format):
    for _ in range(300):
        table = rng.choice([0, 1, 2, 5, 234, -7], rng.integers(1, 4, 2))
        table[0] = range(table.shape[1]) if rng.random() < 0.5 else table[0]
        table = table.astype(rng.choice(["i8", "f4"]))
        stream = io.BytesIO()
        sw.save(stream, table, format)
        stream.seek(0)
        assert_same(sw.load(stream, format=format).reshape(table.shape), table)
