import pytest

from kpt import InputError
from kpt.openprompt import convert_template, read_label_words, read_template


def test_groups_are_converted():
    source = ' {"meta": "a", "post_processing": "lambda x:x.strip(\'.\')", "shortenable": False}'
    source += ' {"special": "<sep>"} {"text": "is"} {"mask"} .'
    assert convert_template(source).source == "{a:strip(.)} {sep} is {mask} ."


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ('{"soft": "It"}', "'soft'.*finetune"),
        ('{"meta": "a", "post_processing": "lambda x: exit()"}', "'post_processing'"),
        ('{"meta": exit()}', "plain values"),
    ],
)
def test_what_is_not_supported_is_named_and_never_run(group, message):
    with pytest.raises(InputError, match=message):
        convert_template(f'{group} {{"mask"}}')


def test_verbalizer_files(tmp_path):
    (tmp_path / "v.txt").write_text("bad, awful\ngood\n\nno\nyes\n")
    (tmp_path / "v.json").write_text('[{"a": ["x"], "b": "y"}]')
    assert read_label_words(tmp_path / "v.txt", [0, 1]) == {0: ["bad", "awful"], 1: ["good"]}
    assert read_label_words(tmp_path / "v.txt", [0, 1], choice=1) == {0: ["no"], 1: ["yes"]}
    assert read_label_words(tmp_path / "v.json") == {"a": ["x"], "b": ["y"]}
    with pytest.raises(InputError, match="by position"):
        read_label_words(tmp_path / "v.txt")


def test_every_template_of_the_authors_loads(shared):
    files = list(shared.glob("openprompt/*/manual_template.txt"))
    templates = [read_template(f, i) for f in files for i in range(len(f.read_text().splitlines()))]
    assert len(templates) == 21
    assert all("text_a" in template.fields for template in templates)
