"""The OpenAPI document, derived from the routes and from the types that check requests."""

import re
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from tracekeep.ledger.client import wire
from tracekeep.ledger.records import schema
from tracekeep.server.endpoints import ENDPOINTS, RECORD, Endpoint
from tracekeep.server.ledger_api import LedgerApi
from tracekeep.server.public_api import PUBLIC_ENDPOINTS, PublicEndpoint

_REFERENCE = "#/components/schemas/{name}"

Json = dict[str, Any]


@cache
def openapi_document() -> Json:
    schemas: Json = {}
    paths: Json = {
        "/health": {
            "get": {
                "summary": "Tell whether the ledger can be read",
                "security": [],
                "responses": {"200": {"description": "It can"}},
            }
        }
    }
    for endpoint in ENDPOINTS:
        method, path = endpoint.route.replace(":path", "").split()
        paths.setdefault(path, {})[method.lower()] = _operation(endpoint, path, schemas)
    for public in PUBLIC_ENDPOINTS:
        operation = _operation(public, public.path, schemas)
        paths[public.path] = {"get": operation | {"security": []}}
    headers = {"apiKey": "x-api-key", "adminToken": "x-admin-token"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "tracekeep ledger", "version": version("tracekeep")},
        "security": [{"apiKey": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                scheme: {"type": "apiKey", "in": "header", "name": name}
                for scheme, name in headers.items()
            },
        },
    }


def _operation(endpoint: Endpoint | PublicEndpoint, path: str, schemas: Json) -> Json:
    parameters = [_parameter(f"{name}*:string", "path") for name in re.findall(r"{(\w+)}", path)]
    parameters += [_parameter(item, "query") for item in endpoint.query.split()]
    done = {"description": "Done", "content": _content(endpoint.returns, schemas)}
    refused = {"description": "Refused or failed", "content": _content(wire.Problem, schemas)}
    operation: Json = {
        "summary": endpoint.summary,
        "parameters": parameters,
        "responses": {"2XX": done, "default": refused},
    }
    if isinstance(endpoint, PublicEndpoint):
        return operation
    if endpoint.takes:
        operation["requestBody"] = {"required": True, "content": _content(endpoint.takes, schemas)}
    if endpoint.handler is LedgerApi.add_owner:
        operation["security"] = [{"adminToken": []}]
    if endpoint.takes is RECORD:
        parameters.append(_parameter(f"{wire.SIGNATURE_HEADER}:string", "header"))
    return operation


def _parameter(item: str, place: str) -> Json:
    name, kind = item.split(":")
    return {
        "name": name.rstrip("*"),
        "in": place,
        "required": "*" in name,
        "schema": {"type": kind},
    }


def _content(body: Any, schemas: Json) -> Json:
    if body is RECORD:
        choices = [
            _record(number, behavior, schemas)
            for number in schema.VERSIONS
            for behavior in schema.behaviors(number)
        ]
    elif isinstance(body, str):
        return {body: {}}
    else:
        choices = [_schema(one, schemas) for one in (body if isinstance(body, tuple) else [body])]
    return {"application/json": {"schema": {"anyOf": choices} if choices[1:] else choices[0]}}


def _record(number: str, behavior: str, schemas: Json) -> Json:
    labels = {"schema_version": {"const": number}, "behavior": {"const": behavior}}
    return {"allOf": [_schema(schema.struct(number, behavior), schemas), {"properties": labels}]}


def _schema(kind: Any, schemas: Json) -> Json:
    (found,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    schemas.update(components)
    return found
