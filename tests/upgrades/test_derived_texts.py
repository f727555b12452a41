"""A text that format 2 derived from a secret still opens, and only with that secret."""

from sagactl.secrets.masking.derived import decrypt, encrypt

AS_FORMAT_2_STORED_IT = "YmtrJNMR4HQZqCZSzS4umhDSmheLSVBOATE="


def test_either_cipher_opens_under_its_own_secret_alone():
    for code in (AS_FORMAT_2_STORED_IT, encrypt("pässword-half", b"a secret")):
        assert decrypt(code, b"a secret") == "pässword-half"
        assert decrypt(code, b"another") is None
