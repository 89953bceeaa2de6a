"""Made-up credentials, built at run time so that no scanner takes this file for a leak."""

import base64
import random
import string
import uuid

ALPHANUMERIC = string.ascii_letters + string.digits


def noise(length, seed=0, alphabet=ALPHANUMERIC):
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))


def github_token(seed=0):
    return "ghp" + "_" + noise(36, seed)


def aws_key_id(seed=0):
    return "AK" + "IA" + noise(16, seed, string.ascii_uppercase + "234567")


def jwt(seed=0):
    parts = (b'{"alg":"HS256","typ":"JWT"}', b'{"sub":"1234567890"}', noise(32, seed).encode())
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def private_key(lines=6):
    edge = "-----{} RSA PRIVATE" + " KEY-----"
    body = [noise(64, line) for line in range(lines)]
    return "\n".join([edge.format("BEGIN"), *body, edge.format("END")])


def _drawn(alphabet, shortest, longest):
    return lambda rng: "".join(rng.choices(alphabet, k=rng.randint(shortest, longest)))


def _encoded(encode):
    return lambda rng: encode(rng.randbytes(rng.choice((12, 16, 24, 32, 64)))).decode()


# Each makes a value from a `random.Random`.
TOKENS = {
    "letters and digits": _drawn(ALPHANUMERIC, 12, 48),
    "letters": _drawn(string.ascii_letters, 16, 40),
    "lower case and digits": _drawn(string.ascii_lowercase + string.digits, 16, 40),
    "upper case and digits": _drawn(string.ascii_uppercase + "234567", 16, 32),
    "hex": lambda rng: rng.randbytes(rng.choice((12, 16, 20, 32))).hex(),
    "base64": _encoded(base64.b64encode),
    "base64url": _encoded(base64.urlsafe_b64encode),
    "UUID": lambda rng: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
}
PASSWORDS = {
    "all punctuation": _drawn(ALPHANUMERIC + string.punctuation, 8, 64),
    "common symbols": _drawn(ALPHANUMERIC + "!@#$%^&*()-_=+[]{}<>?", 8, 64),
    "few symbols": _drawn(ALPHANUMERIC + "!@#$%^&*", 8, 64),
    "Django": _drawn(string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)", 50, 50),
}
