"""Governs two tools with the official MakerChecker client, and prints what happened as JSON."""

import json
import os

from makerchecker import GovernanceDeniedError, create_client, governed_tool

url = os.environ["GATE_URL"]
ran = []


def tool(arguments):
    ran.append(arguments)
    return {"total": 42}


def refusal(call, arguments):
    try:
        call(arguments)
    except GovernanceDeniedError as denial:
        return denial.code
    return None


with create_client(url, os.environ["GATE_KEY"]) as client:
    session_id = client.proxy.open_session("from Python")["session"]["id"]
    read, delete, pay = (
        governed_tool(client, session_id, "bot", skill, tool) for skill in ("read@1", "delete@1", "pay@1")
    )
    report = {
        "sessionId": session_id,
        "health": client.health()["status"],
        "allowed": read({"invoice": "é-1"}),
        "denied": refusal(delete, {"invoice": "2"}),
        "waiting": refusal(pay, {"amount": 3}),
    }
    print("waiting", flush=True)
    input()
    report["approved"] = pay({"amount": 3})
    report["again"] = refusal(pay, {"amount": 3})
    client.proxy.close_session(session_id)
    print(json.dumps({**report, "ran": ran, "audit": client.verify_audit()}))
