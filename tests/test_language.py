"""The note on texts that an encoder for English cannot read. The texts are model-written."""

import pytest
from tokenizers import Tokenizer

from disticl.model.conversion import convert
from disticl.model.defaults import DEFAULT_ENCODER
from disticl.model.features import FeatureSpec
from disticl.model.hub import nearest_files
from disticl.model.language import MULTILINGUAL, unread_language_note

FOREIGN = {
    "German": [
        "Meine Rechnung enthält eine Gebühr, die ich nicht kenne",
        "Das Paket liegt seit einer Woche im Lager",
        "Ich kann mich nicht mehr anmelden",
    ],
    "French": [
        "Ma facture contient des frais que je ne connais pas",
        "Le colis est bloqué au dépôt depuis une semaine",
        "Je n'arrive plus à me connecter",
    ],
    "Spanish": [
        "Mi factura tiene un cargo que no reconozco",
        "El paquete lleva una semana en el almacén",
        "No puedo entrar en mi cuenta",
    ],
    "Dutch": ["Mijn pakket is nog steeds niet aangekomen", "Ik kan niet meer inloggen"],
    "Polish": ["Moja paczka wciąż nie dotarła", "Nie mogę się zalogować na konto"],
    "Russian": ["Моя посылка до сих пор не пришла", "Не могу войти в личный кабинет"],  # noqa: RUF001
    "Chinese": ["我的包裹已经在仓库放了一个星期了", "账单上有一笔我不认识的费用"],
}


@pytest.fixture(scope="module")
def count_tokens():
    tokenizer = Tokenizer.from_file(str(nearest_files(DEFAULT_ENCODER).folder / "tokenizer.json"))
    tokenizer.no_padding()
    return lambda words: [len(tokenizer.encode(word).ids) for word in words]


@pytest.mark.parametrize("language", FOREIGN)
def test_another_language_is_noted_with_an_encoder_that_reads_it(count_tokens, language):
    texts = FOREIGN[language]
    assert MULTILINGUAL in unread_language_note("ours", texts, count_tokens)
    assert "this text" in unread_language_note("ours", texts[:1], count_tokens)
    whole_words = lambda words: [1] * len(words)  # noqa: E731 (as a multilingual vocabulary has)
    assert unread_language_note("ours", texts, whole_words) is None


def test_english_gets_no_note_even_in_keywords_or_beside_a_few_other_texts(count_tokens, helpdesk):
    texts = [text for text, _ in helpdesk]
    keywords = ["printer broken, third floor", "password reset needed", "invoice overdue"]
    for english in texts, keywords, [*texts[:30], *FOREIGN["German"]], []:
        assert unread_language_note("ours", english, count_tokens) is None


def test_a_conversions_own_texts_get_no_note_and_hide_none(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    encoder = FeatureSpec().open_encoder()
    convert(encoder)
    assert "English" not in capsys.readouterr().err
    encoder.embed(FOREIGN["German"])
    assert "not to be English" in capsys.readouterr().err
