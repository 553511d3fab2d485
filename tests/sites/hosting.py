import uuid

from disticl.live.protocol import encode_vectors


def fetch(http, encoder, text, budget=1, token="a", request_id=None):
    search = {"queries": encode_vectors(encoder.embed([text])), "budgets": [budget]}
    search["request_id"] = request_id or uuid.uuid4().hex
    return http.post("/examples", json=search, headers={"Authorization": f"Bearer {token}"})
