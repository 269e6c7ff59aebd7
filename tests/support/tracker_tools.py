"""The tools of an issue tracker's MCP server, with schemas such as generators make of OData and pydantic models."""

GUIDANCE = "Results are paged, and an archived project is left out unless it is asked for by name. "

LIST_ISSUES = {
    "name": "list_issues",
    "description": "Lists issues. " + GUIDANCE * 30,
    "inputSchema": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {
            "$top": {"type": "integer", "minimum": 1, "maximum": 50, "default": 10},
            "filter[tag]": {"type": "string", "pattern": "^(?!-)[a-z-]+$", "description": "A tag. " + GUIDANCE * 14},
            "include_issues_of_archived_projects_and_of_projects_that_were_moved_away": {"type": "boolean"},
            "order-by": {
                "type": "array",
                "items": {"type": "object", "properties": {"@field": {"type": "string", "maxLength": 40}}},
            },
        },
        "required": ["$top"],
        "additionalProperties": False,
    },
}

FILE_ISSUE = {
    "name": "file_issue",
    "description": "Files an issue.\nIt can have subtasks — 子任务 — to any depth.",
    "inputSchema": {
        "type": "object",
        "title": "FileIssueArguments",
        "properties": {
            "task": {"$ref": "#/$defs/Task", "description": "What is to be done."},
            "kind": {"const": "issue"},
            "priority": {"type": "integer", "enum": [1, 2, 3]},
            "state": {"enum": ["open", "closed", "", None]},
            "due": {"type": ["string", "null"], "format": "date"},
            "link": {"type": "string", "format": "uri", "examples": ["https://tracker.example/1"], "x-order": 4},
            "hours": {"type": "number", "exclusiveMinimum": 0, "multipleOf": 0.25, "nullable": True},
            "owner": {"anyOf": [{"$ref": "#/$defs/Person"}, {"type": "null"}], "default": None},
            "sprint": {"oneOf": [{"type": "string", "minLength": 2}, {"type": "integer"}]},
            "reviewer": {"allOf": [{"$ref": "#/$defs/Person"}]},
            "parent": {"type": "string", "anyOf": [{"pattern": "^#[0-9]+$"}, {"format": "uuid"}]},
            "labels": {"type": "array", "items": {"type": "string"}, "uniqueItems": True, "minItems": 2},
            "lines": {"type": "array", "prefixItems": [{"type": "integer"}, {"type": "integer"}]},
            "fields": {"type": "object", "additionalProperties": {"type": "string"}, "propertyNames": {"maxLength": 9}},
            "extra": {},
        },
        "required": ["task", "project"],
        "$defs": {
            "Person": {"type": "object", "properties": {"email": {"type": "string", "format": "email"}}},
            "Task": {
                "type": "object",
                "properties": {
                    "title": {"type": "string"},
                    "subtasks": {"type": "array", "items": {"$ref": "#/$defs/Task"}},
                },
                "required": ["title"],
            },
        },
    },
}


def nested(*names):
    schema = {"type": "string"}
    for name in reversed(names):
        schema = {"type": "object", "properties": {name: schema}}
    return schema


SET_RULE = {
    "name": "set-notification-rule-for-project-members",
    "description": "Sets who is told of changes.",
    "inputSchema": nested("rule", "when", "issue", "field", "changes", "from", "value"),
}

WHO_AM_I = {"name": "whoami", "description": "", "inputSchema": {"type": "object"}}

TOOLS = [LIST_ISSUES, FILE_ISSUE, SET_RULE, WHO_AM_I]
