"""The examples' reader, on files as people save them."""

import pytest
import torch
import ts_files

HEADER = "# a comment\n@problemName Tiny\n@timeStamps false\n@univariate false\n@classLabel true a b\n"
CLEAN = HEADER + "@equalLength true\n@data\n1,2,3:4,5,6:a\n3,2,-1:6,5,9:b\n"


def read(tmp_path, content):
    path = tmp_path / "Tiny_TRAIN.ts"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return ts_files.read(path, path)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", " \n\n"),
        CLEAN.strip(),
    ],
)
def test_it_reads_like_a_clean_file(tmp_path, content):
    expected, found = read(tmp_path, CLEAN), read(tmp_path, content)
    assert found.class_names == ["a", "b"]
    torch.testing.assert_close(found.train.tensors, expected.train.tensors)


def test_labels_stay_as_they_are_written(tmp_path):
    labels = ["Finance", "A", "a", "why?", "nan"]
    lines = "".join(f"1,2,3:4,5,6:{label}\n" for label in labels)
    found = read(tmp_path, HEADER.replace("a b", " ".join(labels)) + "@data\n" + lines)
    assert [found.class_names[index] for index in found.train.tensors[1]] == labels


def test_missing_values_and_padding_are_not_known(tmp_path):
    inputs, _, known = read(tmp_path, HEADER + "@equalLength false\n@data\n1,?,3:4,5,6:a\n3,2:6,5:b\n").test.tensors
    assert known.int().tolist() == [[[1, 0, 1], [1, 1, 1]], [[1, 1, 0], [1, 1, 0]]]
    assert not inputs[~known].any()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "no @data line"),
        (CLEAN.replace("3,2,-1", "3,two,-1"), "cannot read .*Tiny_TRAIN"),
        (CLEAN.replace("3,2,-1", "3,inf,-1"), "infinite"),
        (CLEAN.replace(":b", ":B"), "series 2 ends in 'B'"),
        (CLEAN.replace(":a", "").replace(":b", ""), "series 1 ends in '4,5,6'"),
        (CLEAN.replace("@timeStamps false", "@timeStamps true"), "time stamps"),
    ],
)
def test_the_cause_is_named(tmp_path, content, cause):
    with pytest.raises(ts_files.DataError, match=cause):
        read(tmp_path, content)
