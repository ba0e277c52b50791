"""`serve`: each operation's routes, schema fields and metrics, and the summaries of `serve` and `call`."""

import json

import numpy as np

from release import documents, drive

# The inputs of a call to each operation. They are only those that it requires.
_CALLS = {
    "double": "x=vector.npy -o y=y.npy",
    "correct": "raw=image.npy pedestal=image.npy gain=image.npy",
    "find": "frames=frames.npy mean=image.npy variance=image.npy",
    "histogram": "frames=frames.npy bins=4 lo=0 hi=4",
}
_UNLISTED_ROUTES = ["GET /docs", "GET /openapi.json", "POST /check_gpu_transport"]


def describe(folder):
    np.save(folder / "vector.npy", np.ones(3, np.float32))
    np.save(folder / "image.npy", np.ones((4, 5), np.float32))
    np.save(folder / "frames.npy", np.ones((2, 4, 5), np.uint16))
    found = {}
    for operation, arguments in _CALLS.items():
        with drive.running(folder, f"serve {operation} --listen {drive.ANY_PORT} --json") as serve:
            summary = _read_summary(serve)
            url = summary["url"]
            title = f"serve {operation}"
            found |= documents.json_keys(f"{title}:", summary)
            found |= documents.json_keys(f"call {operation}:", drive.summary(folder, f"call {url} {arguments}"))
            openapi = json.loads(drive.request(url, "GET /openapi.json").body)
            found |= _routes(title, url, openapi)
            found |= _schemas(title, openapi["components"]["schemas"])
            reply = drive.request(url, "GET /metrics")
            found[f"{title}, GET /metrics"] = reply.traits()
            found |= documents.metrics(f"{title}, metric", reply.body.decode())
    return found


def _read_summary(serve):
    """The server prints its summary and goes on, so there is no end of file to read up to."""
    text = ""
    for line in serve.stdout:
        text += line
        try:
            return json.loads(text)
        except json.JSONDecodeError:
            continue
    raise AssertionError(f"{serve.args[1:]} gave no summary: {serve.stderr.read()}")


def _routes(title, url, openapi):
    found = {}
    for route in _UNLISTED_ROUTES:
        found[f"{title}, {route}"] = _probe(url, route)
    for path, methods in openapi["paths"].items():
        for method, endpoint in methods.items():
            route = f"{method.upper()} {path}"
            found[f"{title}, {route}"] = _probe(url, route)
            if "requestBody" in endpoint:
                body = endpoint["requestBody"]["content"]["application/json"]["schema"]
                found |= _fields(f"{title}, {route} body", body)
    found |= documents.json_keys(f"{title}, GET /health:", json.loads(drive.request(url, "GET /health").body))
    return found


def _probe(url, route):
    """An empty call gets 422 from a route that exists, and 404 from one that does not."""
    empty_call = {} if route.startswith("POST") else None
    return drive.request(url, route, empty_call).traits()


def _schemas(title, schemas):
    found = _fields(f"{title}, inputs", schemas["Apply_InputSchema"])
    # What an output's schema requires is a promise of the server, and no demand on the caller.
    found |= _fields(f"{title}, outputs", schemas["Apply_OutputSchema"], demands=False)
    for side, schema in (("inputs", "ApplyInputSchema"), ("outputs", "ApplyOutputSchema")):
        for path in schemas[schema]["differentiable_arrays"]:
            found[f"{title}, {side}.{path}"].add("differentiable")
    return found


def _fields(name, schema, demands=True):
    """Returns the traits of a field, and of those within it."""
    properties = schema.get("properties", {})
    if "object_type" in properties:
        traits = _array_traits(properties)
        if demands and "rank any" in traits:  # such an input takes what one of a fixed rank did
            traits |= {f"rank {n}" for n in range(4)}
        return {name: traits}
    found = {name: set()}
    if "type" in schema:
        found[name].add(schema["type"])
    if "default" in schema:
        found[name].add(f"default {json.dumps(schema['default'])}")
    if demands:
        found[name] |= {f"requires {key}" for key in schema.get("required", ())}
    for key, member in properties.items():
        found |= _fields(f"{name}.{key}", member, demands)
    return found


def _array_traits(properties):
    dtype = properties["dtype"]["examples"][0]  # the others of its enum are converted to this one
    rank = properties["shape"].get("maxItems", "any")
    return {f"array of {dtype}", f"rank {rank}"}
