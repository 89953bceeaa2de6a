"""Made-up credentials, built at run time so that no scanner takes this file for a leak."""

import base64
import random
import string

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
