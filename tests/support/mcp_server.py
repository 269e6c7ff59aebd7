"""An MCP server on standard input and output, with one tool. Run it as a script."""

import json
import sys

FORECAST = {
    "name": "forecast",
    "description": "Tells tomorrow's weather in a city.",
    "inputSchema": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    "annotations": {"readOnlyHint": True},
}


def answer(method, params):
    match method:
        case "initialize":
            server = {"serverInfo": {"name": "weather", "version": "1"}, "capabilities": {"tools": {}}}
            return {"result": server | {"protocolVersion": params["protocolVersion"]}}
        case "tools/list":
            return {"result": {"tools": [FORECAST]}}
        case "tools/call":
            return {"result": {"content": [{"type": "text", "text": f"Snow in {params['arguments']['city']}."}]}}
    return {"error": {"code": -32601, "message": f"no method {method}"}}


def serve():
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message:  # a notification has none, and gets no reply
            reply = {"jsonrpc": "2.0", "id": message["id"]} | answer(message["method"], message.get("params"))
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve()
