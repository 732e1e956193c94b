"""A file in a legacy code page is read right or refused. It is never garbled."""

# ruff: noqa: RUF001

import pytest

WESTERN = [
    "marié|célibataire|hébergé à l'hôtel|prêt dû, en août|Noël|sœur|très|Besançon|ÉLÈVE|«\u00a0été\u00a0»",
    "Eigentümer|Größe|selbständig|ÖSTERREICH|„gut“",
    "sí|años|préstamo|¿mora?|1º|Nº 5|Mª José|València",
    "não|própria|educação|São João|cartões|irmã|você",
    "sì|città|più|è pagato|Niccolò|cioè",
    "Växjö|lån|Tromsø|København|særlig|Ærø|työtön|Jyväskylä|Hafnarfjörður|Þórður|België",
    "€|£|£250|100\u00a0€|k€|O\u2019Brien|“good”|25°C|m²|m³|½|Nestlé®|10\u201320",
]
FOREIGN = {
    "cp1251 koi8-r cp866 iso8859-5": "Аренда|Своё жильё|да|НЕТ|Москва",
    "cp1250 iso8859-2": "własne|Łódź|Gdańsk|średnie|pożyczka|zł|Wałęsa|Plzeň|střední|úvěr|důchodce|Kč|Dvořák"
    "|Győr|nő|gépjármű|Petrović|Čakovec|Đakovo|căsătorit|Iaşi|Constanţa",
    "cp1254": "İstanbul|kiracı|işçi|Muğla",
    "cp1253 iso8859-7": "ναι|Αθήνα",
    "gbk": "男|租房|北京",
    "big5": "租屋|台北|已婚",
    "cp932 euc-jp": "女|賃貸|持ち家|東京|パート",
    "cp949": "전세|서울|아니오",
}


def table(words, rows=3):
    return "kind;n\n" + "plain;1\n" * rows + "".join(f"{word};2\n" for word in words)


@pytest.mark.parametrize("words", WESTERN)
def test_western_words_are_read(files, words):
    for word in words.split("|"):
        values = files.values(table([word]).encode("cp1252"), types={"kind": "text"})
        assert values["kind"][-1] == word.replace("\u00a0", " ")


@pytest.mark.parametrize("encodings", FOREIGN)
def test_one_word_of_another_code_page_is_refused(files, encodings):
    for encoding in encodings.split():
        for word in FOREIGN[encodings].split("|"):
            assert "`encoding`" in files.refused(table([word]).encode(encoding)), (encoding, word)


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "cp866"])
def test_the_refusal_shows_the_right_reading_and_its_advice_works(files, encoding):
    content = table(["Ипотека", "Аренда"], rows=40_000).encode(encoding)
    advised = files.refused(content).partition("\" gives 'Ипотека'")[0].rpartition('"')[2]
    assert files.accepted(content, encoding=advised)["columns"][0]["top"][1]["value"] == "Аренда"


def test_a_header_or_a_json_name_is_checked_too(files):
    for content in "доход,n\n1,2\n", '{"доход": 1}':
        assert "`encoding`" in files.refused(content.encode("cp1251"))


def test_a_rare_foreign_name_does_not_stop_a_western_file(files):
    names = [f"Mü{first}{second}er" for first in "bdfgklmnpt" for second in "bdfgklmnpt"]
    assert files.read(table([*names, "Ðorðe"]).encode("cp1252")).read_as.encoding == "cp1252"


def test_many_amounts_do_not_hide_garbled_words(files):
    content = table([*(f"€{amount}" for amount in range(500)), "Plzeň"]).encode("cp1250")
    assert "`encoding`" in files.refused(content)


def test_a_file_joined_from_two_encodings(files):
    content = table(["Besançon"]).encode() + "Orléans;3\n".encode("cp1252")
    assert "Parts of it are UTF-8" in files.refused(content)


def test_iso_2022_is_read(files):
    assert files.values(table(["賃貸"]).encode("iso2022_jp"))["kind"][-1] == "賃貸"
