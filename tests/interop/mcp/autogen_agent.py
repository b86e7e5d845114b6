"""An AutoGen agent that makes scripted calls through an MCP server, and prints what its model read.

The one argument is JSON: {"server": StdioServerParams, "calls": [[tool name, arguments], ...]}.
"""

import asyncio
import json
import sys

from autogen_agentchat.agents import AssistantAgent
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, FunctionExecutionResultMessage, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient
from autogen_ext.tools.mcp import McpWorkbench, StdioServerParams

MODEL_INFO = {
    "function_calling": True,
    "vision": False,
    "json_output": False,
    "structured_output": False,
    "family": "unknown",
}


def turn(number, name, arguments):
    return CreateResult(
        finish_reason="function_calls",
        content=[FunctionCall(id=f"call-{number}", name=name, arguments=json.dumps(arguments))],
        usage=RequestUsage(prompt_tokens=0, completion_tokens=0),
        cached=False,
    )


async def main(server, calls):
    turns = [turn(number, *call) for number, call in enumerate(calls)]
    model = ReplayChatCompletionClient([*turns, "finished"], model_info=MODEL_INFO)
    async with McpWorkbench(StdioServerParams(**server, read_timeout_seconds=60)) as workbench:
        agent = AssistantAgent("clerk", model, workbench=workbench, max_tool_iterations=len(calls) + 1)
        await agent.run(task="Do the work.")
    last = model.create_calls[-1]
    read = [
        {"text": result.content, "isError": result.is_error}
        for message in last["messages"]
        if isinstance(message, FunctionExecutionResultMessage)
        for result in message.content
    ]
    print(json.dumps({"offered": [tool["name"] for tool in last["tools"]], "read": read}))


asyncio.run(main(**json.loads(sys.argv[1])))
