"""A second implementation of the format that include/storage/cipher.h describes."""

import hmac
import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF, HKDFExpand

SALT_SIZE = 24
TAG_SIZE = 16
NONCE = bytes(12)


class Cipher:
    """Serves one namespace. `purpose` is a value of enum cipher_purpose."""

    def __init__(self, secret: bytes, namespace_id: bytes) -> None:
        keys = HKDF(SHA256(), 64, salt=None, info=b"seawall redis 2").derive(secret)
        self._encryption_key, self._tag_key = keys[:32], keys[32:]
        self._namespace_id = namespace_id

    def encrypt(self, purpose: bytes, plaintext: bytes, context: bytes = b"") -> bytes:
        salt = os.urandom(SALT_SIZE)
        associated_data = purpose + self._namespace_id + context
        return salt + self._create_aead(salt).encrypt(NONCE, plaintext, associated_data)

    def decrypt(self, purpose: bytes, value: bytes, context: bytes = b"") -> bytes:
        salt, ciphertext = value[:SALT_SIZE], value[SALT_SIZE:]
        associated_data = purpose + self._namespace_id + context
        return self._create_aead(salt).decrypt(NONCE, ciphertext, associated_data)

    def compute_tag(self, purpose: bytes, data: bytes) -> bytes:
        return hmac.digest(self._tag_key, purpose + self._namespace_id + data, "sha256")[:TAG_SIZE]

    def _create_aead(self, salt: bytes) -> AESGCM:
        return AESGCM(HKDFExpand(SHA256(), 32, info=salt).derive(self._encryption_key))
