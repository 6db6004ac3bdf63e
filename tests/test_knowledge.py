import gzip
import json

import pytest

from kpt import InputError
from kpt.knowledge import ConceptNet, SentimentLexicon, WordNet, expand
from kpt.knowledge.conceptnet_import import import_conceptnet


def texts(name, *sources):
    return [word.text for word in expand(name, sources)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Sci/Tech", "engineering"),
        ("MeanOfTransportation", "transit"),
        ("card_arrival", "landing"),
        ("Family & Relationships", "household"),
    ],
)
def test_names_as_people_write_them_expand(name, expected):
    words = expand(name, [WordNet()])
    assert expected in [word.text for word in words]
    assert all(word.source == "wordnet" and word.relation for word in words)


def test_a_common_name_gets_over_100_words():
    assert len(texts("sports", WordNet())) > 100


def test_sentiment_words_follow_the_polarity():
    positive, negative = (
        texts("positive", SentimentLexicon()),
        texts("not recommended", SentimentLexicon()),
    )
    assert "excellent" in positive
    assert "awful" in negative
    assert not set(positive) & set(negative)
    assert "furious" in texts("anger", SentimentLexicon())
    assert texts("plumbing", SentimentLexicon()) == []


def test_users_own_lexicons(tmp_path):
    (tmp_path / "afinn.txt").write_text("splendid\t3\nmeh\t-1\ndire\t-3\n")
    (tmp_path / "positive-words.txt").write_bytes(b"; comment\r\n\r\nsuperb\r\n")
    (tmp_path / "negative-words.txt").write_bytes("naïve\r\n".encode("latin-1"))
    assert texts("negative", SentimentLexicon.from_afinn(tmp_path / "afinn.txt")) == ["bad", "dire"]
    assert texts("negative", SentimentLexicon.from_hu_liu(tmp_path)) == ["bad", "naïve"]


def test_obscenities_are_not_offered():
    assert texts("x", lambda name: ["fucking", "Shit", "class", "assess"]) == ["class", "assess"]


def dump_line(relation, start, end, weight):
    return f"/a/[]\t/r/{relation}\t/c/{start}\t/c/{end}\t{json.dumps({'weight': weight})}\n"


def test_dump_is_filtered_by_language_relation_and_weight(tmp_path):
    lines = [
        dump_line("IsA", "en/ice_hockey/n", "en/sport", 2),
        dump_line("RelatedTo", "en/sport", "en/ball", 1),
        dump_line("RelatedTo", "en/sport", "en/faint", 0.1),
        dump_line("Antonym", "en/sport", "en/rest", 2),
        dump_line("Synonym", "fr/sport", "en/sport", 2),
    ]
    dump, packed = tmp_path / "dump.csv.gz", gzip.compress("".join(lines).encode())
    dump.write_bytes(packed)
    assert import_conceptnet(dump, tmp_path / "index") == 2
    assert texts("Sports", ConceptNet(tmp_path / "index")) == ["ice hockey", "ball"]
    assert dump.read_bytes() == packed


def test_failed_import_leaves_input_and_no_index(tmp_path):
    source = tmp_path / "edges.tsv"
    source.write_text("IsA\tgolf\tsport\t1\nbroken line\n")
    with pytest.raises(InputError, match="line 2"):
        import_conceptnet(source, tmp_path / "index")
    with pytest.raises(InputError, match="replace its input"):
        import_conceptnet(source, source)
    with pytest.raises(InputError, match="not a ConceptNet index"):
        ConceptNet(source)
    assert [path.name for path in tmp_path.iterdir()] == ["edges.tsv"]


def test_dump_and_lite_database_agree(shared, tmp_path):
    names = ["assertions-sample.csv", "conceptnet-lite-sample.db"]
    counts = [import_conceptnet(shared / "conceptnet" / name, tmp_path / name) for name in names]
    assert counts[0] == counts[1] > 0
