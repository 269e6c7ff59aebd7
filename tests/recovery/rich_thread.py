"""A thread like one of Codex's, with something in it for every arbitrary rule to object to."""

from tests.support import tracker_tools
from tests.support.items import PATCH_TOOL, asst, call, dev, function, namespace, out, thought, user
from tests.support.pictures import image_part, jpeg, png

INSTRUCTIONS = "You are a coding agent. Work until the task is done."
TRACKER = "mcp__tracker"
PATCH = "*** Begin Patch\n*** Add File: notes.txt\n+fixed\n*** End Patch\n"
LONG_ID = "call_" + "0123456789" * 5

BANNER = image_part(png(2048, 32), detail="high")
SCREENSHOT = image_part(png(48, 48, alpha=True, noisy=True))
ICON = image_part(jpeg(8, 8))
MOCKUP = image_part(png(64, 64), detail="high")

HISTORY = [
    dev("The sandbox lets you write in the workspace."),
    user("<environment_context>The shell is bash.</environment_context>"),
    user("The banner is cut off 😕", BANNER, "Find out why."),
    thought("The tests may show it."),
    asst("Running the tests first.\n"),
    call("functions.exec_command:0", "exec_command", '{"cmd": "make test"}'),
    call(LONG_ID, "list_issues", '{"$top": 3, "filter[tag]": "banner"}', namespace=TRACKER),
    call("7", "whoami", "{}", namespace=TRACKER),
    out("functions.exec_command:0", "\x1b[31mFAILED\x1b[0m test_banner\r\ncore\x00dumped <|endoftext|> at exit"),
    out(LONG_ID, "No issue has that tag."),
    out("7", ""),
    call("toolu_01-view", "view_image", '{"path": "shot.png"}'),
    out("toolu_01-view", [{"type": "input_text", "text": "This is the page as it is."}, SCREENSHOT]),
    user("Leave the footer alone."),
    thought("The width is fixed."),
    {"type": "custom_tool_call", "call_id": "call_patch", "name": "apply_patch", "input": PATCH},
    {"type": "custom_tool_call_output", "call_id": "call_patch", "output": "The patch was applied."},
    asst("The width was fixed.") | {"id": "msg_earlier", "phase": "commentary", "status": "completed"},
    asst("It now follows the window.") | {"phase": "final_answer"},
    dev("The user has allowed network access."),
    user(ICON),
    user("Make it match this, and check the tracker.", MOCKUP),
]

# What the user and the tools said. Control characters and special tokens may go, so the pieces lie between them.
WORDS = [
    *(INSTRUCTIONS, "The sandbox lets you write", "The shell is bash.", "The banner is cut off", "Find out why."),
    *("FAILED", "test_banner", "core", "dumped", "at exit", "No issue has that tag.", "This is the page as it is."),
    *("Leave the footer alone.", "The patch was applied.", "The user has allowed network access."),
    "Make it match this, and check the tracker.",
]


def one_string(name):
    return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}


TOOLS = [
    function("exec_command", description="Runs a command.", parameters=one_string("cmd"), strict=False),
    function("view_image", description="Shows an image.", parameters=one_string("path"), strict=False),
    PATCH_TOOL,
    namespace(
        TRACKER,
        *(
            function(tool["name"], description=tool["description"], parameters=tool["inputSchema"], strict=False)
            for tool in tracker_tools.TOOLS
        ),
        description="The team's issue tracker.",
    ),
]

REPORT_SCHEMA = {
    "type": "object",
    "properties": {
        "summary": {"type": "string", "description": "One line."},
        "files": {"type": "integer", "minimum": 0},
    },
    "required": ["summary", "files"],
    "additionalProperties": False,
}

FIELDS = {
    "instructions": INSTRUCTIONS,
    "tools": TOOLS,
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "reasoning": {"effort": "high", "summary": "auto"},
    "include": ["reasoning.encrypted_content"],
    "text": {"verbosity": "low"},
    "temperature": 0.65,
    "top_p": 0.9,
    "max_output_tokens": 40_000,
    "prompt_cache_key": "019a7c1e-52b4-7d10-9c3f-6e8a41d0b7aa",
    "user": "ann@example.com",
    "metadata": {"project": "site"},
    "client_metadata": {"x-codex-installation-id": "4f1c"},
    "service_tier": "auto",
}

# What a client may ask of the reply besides. A gateway that emulates one of these adds a message after the history.
DEMANDS = {
    "nothing": {},
    "a-schema": {
        "text": {"format": {"type": "json_schema", "name": "report", "strict": True, "schema": REPORT_SCHEMA}}
    },
    "a-call": {"tool_choice": "required"},
}
