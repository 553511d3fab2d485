"""Text files with what logs, archivers and annotation tools leave in them."""

import pytest

from disticl.data.columns import Dialect, StrictDialect
from disticl.data.corrections import corrections
from disticl.data.files import read_examples
from disticl.data.sources import Source
from disticl.errors import DisticlError


def read(tmp_path, name, content, **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_examples(path, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,label\nThe café is shut,a\n"core\0\0 dumped\0",b\n\0\0'),
        (
            "a.jsonl",
            '\n{"text": "The café is shut", "label": "a"}\n{"text": "core\0 dumped", "label": "b"}',
        ),
    ],
)
def test_stray_nuls_are_left_out_with_a_note(tmp_path, name, content, encoding):
    for dialect in Dialect(), StrictDialect(encoding):
        file = read(tmp_path, name, content.encode(encoding), dialect=dialect)
        assert (file.texts, file.labels) == (["The café is shut", "core dumped"], ["a", "b"])
        assert "NUL characters, the first on line 3" in file.notes[-1]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_not_taken_for_utf8_with_nuls(tmp_path, encoding):
    with pytest.raises(DisticlError, match="--encoding"):
        read(tmp_path, "a.csv", "text,label\nщи,a\n".encode(encoding), dialect=StrictDialect())


def test_a_title_needs_no_body(tmp_path):
    columns = {"text_column": ["title", "body"], "label_column": None}
    source = Source(train=str(tmp_path / "a.csv"))
    read(tmp_path, "a.csv", "title,body,label\nx,y,a\n,,b\n", **columns)
    assert corrections(source, columns) == ""
    file = read(tmp_path, "a.csv", "title,body,label\nx,y,a\nz,,b\n,,b\n", **columns)
    assert (file.texts, file.skipped) == (["x\ty", "z\t"], {"the text is empty": [4]})
    assert corrections(source, columns) == "-partial"
