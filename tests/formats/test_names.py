"""Files of class names."""

import pytest
from label_files import write

from boxsieve.errors import InputError
from boxsieve.formats import read_names


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("n.txt", "# classes\n0 ant\n1 honey bee\n", {0: "ant", 1: "honey bee"}),
        ("n.txt", "1: ant\n5: bee\n", {1: "ant", 5: "bee"}),
        ("n.txt", "1 euro\n2 euro\n", {0: "1 euro", 1: "2 euro"}),
        ("n.json", '["ant", "bee"]', {0: "ant", 1: "bee"}),
        ("n.json", '{"0": "ant", "3": "bee"}', {0: "ant", 3: "bee"}),
        ("config.json", '{"d_model": 256, "id2label": {"1": "ant"}}', {1: "ant"}),
    ],
)
def test_names_as_people_list_them(tmp_path, name, content, expected):
    assert read_names(write(tmp_path / name, content)) == expected


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("n.csv", "name\ncat\ndog", {0: "cat", 1: "dog"}),
        ("n.txt", "Class ID;Name\n1;cat\n4;dog", {1: "cat", 4: "dog"}),
        ("n.txt", "label\ncap", {0: "label", 1: "cap"}),
        ("n.txt", "1: cat\n2: 3d printer", {1: "cat", 2: "3d printer"}),
        ("n.txt", "1,5 mm\n2,5 mm", {0: "1,5 mm", 1: "2,5 mm"}),
        ("n.csv", "name,r,g,b\ncat,1,0,0\ndog,2,0,0", {0: "cat", 1: "dog"}),
        ("n.csv", ",id,kind,name\n0,4,pet,cat\n1,7,pet,dog", {4: "cat", 7: "dog"}),
        ("n.csv", "cat,1,0,0\ndog,2,0,0", None),
        ("n.csv", "cat,dog,bird", None),
        ("n.csv", "1,cat\n1,dog", None),
        ("n.pbtxt", "item {\n  id: 1\n  name: 'cat'\n}", None),
    ],
)
def test_names_with_a_header_or_in_another_form(tmp_path, name, text, names):
    path = write(tmp_path / name, text)
    if names:
        assert read_names(path) == names
    else:
        with pytest.raises(InputError, match=name):
            read_names(path)


@pytest.mark.parametrize(
    "text",
    [
        ',name\n0,cat\n3,"12"" pipe"',
        'name;id;colour\ncat;0;red\n;;\n12" pipe;3;blue',
        '"id","name",\n0,"cat",\n3,"12"" pipe",',
    ],
)
def test_names_in_a_table(tmp_path, text):
    assert read_names(write(tmp_path / "names.csv", text)) == {0: "cat", 3: '12" pipe'}
