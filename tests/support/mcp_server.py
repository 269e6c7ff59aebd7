"""An MCP server on standard input and output. Run it as a script.

It has one tool, unless its argument is a JSON list of others. Each of those answers with the arguments that it got.
"""

import json
import sys

FORECAST = {
    "name": "forecast",
    "description": "Tells tomorrow's weather in a city.",
    "inputSchema": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    "annotations": {"readOnlyHint": True},
}


def result_of(name, arguments):
    return f"Snow in {arguments['city']}." if name == FORECAST["name"] else json.dumps(arguments)


def answer(tools, method, params):
    match method:
        case "initialize":
            server = {"serverInfo": {"name": "weather", "version": "1"}, "capabilities": {"tools": {}}}
            return {"result": server | {"protocolVersion": params["protocolVersion"]}}
        case "tools/list":
            return {"result": {"tools": tools}}
        case "tools/call":
            return {"result": {"content": [{"type": "text", "text": result_of(params["name"], params["arguments"])}]}}
    return {"error": {"code": -32601, "message": f"no method {method}"}}


def serve(tools):
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message:  # a notification has none, and gets no reply
            reply = {"jsonrpc": "2.0", "id": message["id"]} | answer(tools, message["method"], message.get("params"))
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve(json.loads(sys.argv[1]) if sys.argv[1:] else [FORECAST])
