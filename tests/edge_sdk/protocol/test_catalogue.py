"""The catalogue is a function of the edits, and a sheet carries it there and back."""

import csv
import io
from itertools import count

import pytest
from hypothesis import given, strategies as st

from edge_sdk import ClassInfo, InputError
from edge_sdk.base.labels import clean_label
from edge_sdk.home.ledger import Ledger
from edge_sdk.protocol.class_sheets import class_sheet, read_class_sheet
from edge_sdk.protocol.items.details import Amendment
from edge_sdk.protocol.items.edits import MAX_EDIT_BYTES, Description, Rename, decode_edit
from edge_sdk.protocol.merging.catalogue import (
    Entry,
    Place,
    catalogue_of,
    changes,
    descriptions,
    restated,
)
from edge_sdk.store import Store, connect, create_schema

labels = st.sampled_from("abc")
amendments = st.builds(
    Amendment,
    labels,
    st.dictionaries(st.sampled_from("xy"), st.sampled_from(["", "1", "2"])).map(
        lambda details: tuple(details.items())
    ),
    st.none() | st.booleans(),
    st.booleans(),
)
small = st.integers(0, 3)
edits = st.builds(Description, small, small, st.tuples(amendments)) | st.builds(
    Rename, st.integers(1, 3), labels, labels
)


@given(st.lists(edits, max_size=8, unique=True), st.randoms(use_true_random=False))
def test_a_home_has_the_same_catalogue_however_the_edits_come(some, chance):
    connection = connect(":memory:")
    create_schema(connection)
    ledger, order = Ledger(Store(connection, "memory")), chance.sample(some, len(some))
    while order:
        cut = chance.randint(1, 3)
        ledger.add_edits([edit.encode() for edit in order[:cut]])
        order = order[cut:]
    assert dict(ledger.store.catalogue) == catalogue_of(some)


def said(renames, label, **details):
    return Description(renames, next(_stamps), (Amendment(label, tuple(details.items())),))


_stamps = count()


def test_a_rename_takes_details_along_and_leaves_the_old_name_free():
    story = [said(0, "a", article="1", price="2"), Rename(1, "a", "b"), said(1, "a", article="3")]
    story += [said(0, "c", price="9"), Rename(2, "b", "c")]
    assert catalogue_of(story) == {
        "a": Entry({"article": "3"}),
        "c": Entry({"article": "1", "price": "9"}),
    }


@given(st.lists(st.tuples(small, labels), max_size=8))
def test_the_latest_word_stands_whatever_renames_it_knew_of(words):
    story = [said(knew, label, price=str(at)) for at, (knew, label) in enumerate(words)]
    story += [Rename(counter, f"x{counter}", "y") for counter in (1, 2, 3)]
    story += list(restated(story))
    latest = {label: Entry({"price": str(at)}) for at, (_, label) in enumerate(words)}
    assert catalogue_of(story) == latest
    assert set(restated(story)) <= set(story)


def test_what_was_said_of_a_class_that_is_gone_is_not_said_of_the_next_to_bear_its_name():
    story = [said(0, "a", price="1"), Rename(1, "x", "y"), said(1, "y", price="2")]
    story += [
        said(0, "b", price="3"),
        Description(0, next(_stamps), (Amendment("b", afresh=True),)),
    ]
    story += [Rename(1, "a", "b")]
    assert catalogue_of([*story, *restated(story)])["b"] == Entry({"price": "1"})


def test_ten_thousand_classes_fit_into_a_few_edits_that_a_server_would_take():
    many = [Amendment(f"class {n}", (("article", f"{n:08}"),)) for n in range(10_000)]
    bodies = [edit.encode() for edit in descriptions(many, Place(0, 1))]
    assert len(bodies) < 40
    assert max(map(len, bodies)) + 32 < MAX_EDIT_BYTES
    assert len(catalogue_of(map(decode_edit, bodies))) == 10_000


def test_details_stay_small_however_they_are_added():
    entries = {"a": Entry({str(n): "x" for n in range(32)})}
    assert changes(entries, [Amendment("a", (("0", ""), ("new", "y")))])
    with pytest.raises(InputError, match="33 details"):
        changes(entries, [Amendment("a", (("new", "y"),))])
    with pytest.raises(InputError, match="4,096 bytes"):
        changes({}, [Amendment("a", (("long", "é" * 2047),))])


CLASSES = [
    ClassInfo("007", 5, 5, {"article": "00123", "ean": "7310865004703", "price": "1.50"}),
    ClassInfo("Crème fraîche", 5, 5),
    ClassInfo("milk", 5, 5, {"price": "1"}),
]


@pytest.fixture
def read(tmp_path):
    def read_(content, classes=CLASSES, name="sheet.csv"):
        file = tmp_path / name
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        found = read_class_sheet(file, classes)
        entries = {one.label: Entry(one.details, one.retired) for one in classes}
        return {one.label: dict(one.details) for one in changes(entries, found.amendments)}

    return read_


CLEAN = 'class,article,price\nCrème fraîche,0042,"1,95"\nmilk,0007,\n'


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), id="excel"),
        pytest.param(CLEAN.replace("\n", "\r"), id="old-mac"),
        pytest.param("Class;Article;Price\nCrème fraîche;0042;1,95\nmilk;0007;", id="semicolons"),
        pytest.param("sep=;\nclass;article;price\nCrème fraîche;0042;1,95\nmilk;0007;", id="sep"),
        pytest.param(
            "label\tarticle\tprice\r\nCrème fraîche\t0042\t1,95\r\nmilk\t0007\t\r\n".encode(
                "utf-16"
            ),
            id="unicode-text",
        ),
        pytest.param(f"Prices, week 3,,\n,,\n{CLEAN},,\n\n", id="title-and-empty-rows"),
        pytest.param(CLEAN.replace("\n", ",,\n"), id="empty-columns"),
        pytest.param(CLEAN.replace("milk,0007", ' MILK , ="0007"'), id="typed"),
        pytest.param(CLEAN.replace("è", "e\u0300"), id="decomposed"),
        pytest.param(CLEAN + CLEAN + "not taught,1,2\n", id="pasted-twice"),
    ],
)
def test_a_sheet_as_people_save_it_reads_as_a_clean_one(read, content):
    assert read(content) == {
        "Crème fraîche": {"article": "0042", "price": "1,95"},
        "milk": {"article": "0007", "price": ""},
    }


def test_what_a_spreadsheet_did_to_numbers_changes_nothing(read):
    assert read("class,article,ean,price\n7,123,7.31087E+12,1.5\n") == {}
    assert read("class,article,price\n007,124,1.500\n") == {
        "007": {"article": "124", "price": "1.500"}
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,price\nmilk,1\n", "no column called 'class' or 'label'"),
        ("class,price\nmilk,1,95\n", "line 2: '95' is in a column without a name"),
        ("class,price\nmilk,1\n\nmilk,2\n", "line 4: Line 2 says something else of 'milk'"),
        ("class,price,Price\nmilk,1,2\n", "two columns are called 'Price'"),
        ("class,ean\nmilk,7.31087E+12\n", "line 2: The spreadsheet has shortened 'ean'"),
        ("class,price\nmilk,#N/A\n", "the spreadsheet's error #N/A"),
        ("class,retired\nmilk,soon\n", "'retired' is yes or no, not 'soon'"),
        ('class,note\nmilk,"fresh\n007,old\n', "line 2: a quotation mark opens here"),
        ("class,price\n,1\n", "line 2: The class is empty"),
        ("class,price\nmlik,1\n", "No row .* such as 'mlik'"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_doubtful_sheet_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_workbook_is_named_as_one(read):
    with pytest.raises(InputError, match="is a workbook"):
        read(b"PK\3\4", name="prices.xlsx")


texts = st.text("=+-@'\",;\t\n 0a猫", min_size=1, max_size=6).filter(str.strip).map(clean_label)


@given(st.dictionaries(texts, st.dictionaries(st.sampled_from(["=x", "y"]), texts), min_size=1))
def test_any_text_comes_back_and_no_cell_is_a_formula(tmp_path_factory, catalogue):
    sheet = class_sheet([ClassInfo(label, 1, 1, details) for label, details in catalogue.items()])
    cells = [c for row in csv.reader(io.StringIO(sheet.decode("utf-8-sig"))) for c in row]
    assert [c for c in cells if c.startswith(("=", "+", "@", "-")) and not c[1:].isdigit()] == []
    (file := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(sheet)
    found = read_class_sheet(file, [ClassInfo(label, 1, 1) for label in catalogue])
    assert {one.label: Entry().amended(one).details for one in found.amendments} == catalogue
