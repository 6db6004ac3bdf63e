import pytest
from conftest import FAMILIES, make_tokenizer
from hypothesis import given
from hypothesis import strategies as st

from kpt import InputError, Template

HOSTILE = "a <mask> b [MASK] c </s> [SEP] <s> {mask} {0} {text.__class__}"


@pytest.mark.parametrize(
    "source",
    [
        "{text}",
        "{mask}",
        "{mask} {mask} {text}",
        "{mask} {text",
        "{mask} {}",
        "{mask} {text.upper}",
        "{mask} {text[0]}",
        "{mask} {text!r}",
        "{mask} {text:>9}",
    ],
)
def test_bad_templates_are_refused(source):
    with pytest.raises(InputError):
        Template(source)


def test_missing_field_is_named():
    with pytest.raises(InputError, match="'hypothesis'"):
        Template("{premise} {mask} {hypothesis}").render({"premise": "a"})


def test_strip_filter_and_literal_braces():
    assert Template("{{{title:strip(.)}}} is {mask}").render("Rome.") == "{Rome} is [MASK]"


@pytest.mark.parametrize("family", FAMILIES)
def test_text_never_becomes_a_control_token(family):
    tokenizer = make_tokenizer(family)
    prompt = Template("{text} is {mask}").encode(tokenizer, [HOSTILE])[0].prompts[0]
    controls = [
        i for i in prompt.ids if i in set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    ]
    assert controls == [tokenizer.cls_token_id, tokenizer.mask_token_id, tokenizer.sep_token_id]
    assert prompt.mask == len(prompt.ids) - 2


def test_prompt_equals_the_tokenizers_own(tokenizer):
    prompt = (
        Template("A {mask} news : {text}").encode(tokenizer, ["Oil prices climbed"])[0].prompts[0]
    )
    assert list(prompt.ids) == tokenizer("A<mask> news : Oil prices climbed")["input_ids"]


@given(st.text(max_size=300), st.text(max_size=300), st.integers(16, 80), st.integers(1, 3))
def test_only_the_fields_are_shortened(tokenizer, first, second, max_length, max_windows):
    template, row = Template("news {a} law {mask} {b} trade"), {"a": first, "b": second}
    (windows,) = template.encode(tokenizer, [row], max_length, max_windows)
    (whole,) = template.encode(tokenizer, [row], 5000)[0].prompts
    assert 1 <= len(windows.prompts) <= max_windows
    if max_windows == 1:
        assert windows.cut == (len(whole.ids) > max_length)
    for prompt in windows.prompts:
        assert len(prompt.ids) <= max_length
        assert prompt.ids[-2:] == whole.ids[-2:]
        assert (
            prompt.ids[prompt.mask - 1 : prompt.mask + 1]
            == whole.ids[whole.mask - 1 : whole.mask + 1]
        )


@given(st.text(alphabet="{}maskte x:!.[]", max_size=12), st.text(max_size=20))
def test_any_source_parses_or_is_refused(noise, text):
    try:
        template = Template(f"{{text}} {noise} {{mask}}")
    except InputError:
        return
    assert template.render(dict.fromkeys(template.fields, text)).startswith(text)


def test_template_that_leaves_no_room_is_refused(tokenizer):
    with pytest.raises(InputError, match="max_length"):
        Template("news " * 20 + "{mask} {text}").encode(tokenizer, ["a"], 16)
