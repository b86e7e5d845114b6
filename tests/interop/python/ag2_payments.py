"""Has an AG2 agent run the official KeeperHub tool on each request from standard input, and prints the envelopes."""

import json
import os
import sys
from contextlib import redirect_stdout

from autogen import ConversableAgent
from sbo3l_autogen_keeperhub import register_sbo3l_keeperhub_tool
from sbo3l_sdk import SBO3LClientSync, bearer

client = SBO3LClientSync(os.environ["GATE_URL"], auth=bearer(os.environ["GATE_KEY"]))
agent = ConversableAgent("payer", llm_config=False, human_input_mode="NEVER")
tool = register_sbo3l_keeperhub_tool(agent, client=client)


def reply_to(request):
    function = {"name": tool.name, "arguments": json.dumps({"input_str": json.dumps(request)})}
    call = {"id": "call-1", "type": "function", "function": function}
    # AG2 narrates on standard output.
    with redirect_stdout(sys.stderr):
        reply = agent.generate_reply([{"role": "assistant", "content": None, "tool_calls": [call]}])
    return json.loads(reply["tool_responses"][0]["content"])


print(json.dumps([reply_to(request) for request in json.load(sys.stdin)]))
