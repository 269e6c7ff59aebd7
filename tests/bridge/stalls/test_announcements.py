"""Which texts announce a step. They were written and labelled by a model, in the manner of coding agents."""

import pytest

from godex_py.bridge.stalls.announcements import is_announcement

ANNOUNCEMENTS = [
    "Now I will run the tests.",
    "I’ll inspect the repository layout first.",
    "The import is wrong. Let me fix it.",
    "Found the bug in `parse?()`; I'm going to patch it now.",
    "Two tests still fail, so I need to look at the fixture.",
    "Good, that compiles.\n\nNext, I'll wire it into the CLI and rerun the suite.",
    "Let me check if the port is free.",
    "Let's see what the log says.",
    "I'll wait for the build to finish.",
    "I'll stop the old server and start the new one.",
    "I'll keep digging into the stack trace.",
    "Now we need to update the lock file.",
    "Time to run the migration.",
    "Running the tests now.",
    "Checking whether the config is loaded...",
    "The patch applied cleanly. Now running the linter.",
    "Patch is in — re-running the failing test.",
    "I'm updating the failed test to match the new signature.",
    "I've read the parser. Next I'm tracing its callers.",
    "Now for the tests.",
    "Now the second file:",
    "**Step 2:** read the config.",
    "Let me run the whole suite. This may take a minute.",
    "I'll look at the handler. The bug is probably there.",
    "I'll run this:\n\n```sh\npytest -q\n```",
    "I'll do the following:\n1. Read the file\n2. Fix the import",
    "My plan:\n- read the file\n- fix the import\n\nLet me start with the file.",
    "Based on your feedback, I'll rename the option.",
    "I'll install the packages. Once that's done, I'll run the suite.",
    "You're right, sorry. I'll revert that change.",
    "I'll check that for you to make sure.",
    "现在我来运行测试。",
    "让我先看一下项目结构。",
    "我先检查一下配置文件。",
    "找到问题了，我来修复它。",
    "已经修改了配置，接下来运行测试。",
    "接下来，我将更新 `README.md`。",
    "好的，我现在就去读取这个文件",
    "现在运行测试，确认是否通过。",
    "文件已创建。下面开始编写测试用例：",
    "正在安装依赖……",
    "先看看日志里有什么。",
    "我需要查看 main.py 的内容。",
    "我来帮你查一下北京的天气。",
    "为了定位问题，我会加一些日志。",
    "现在把这个函数改成异步的。",
    "继续修复剩下的两个错误。",
    "我马上重新编译。请稍等。",
    "让我看看修改后的文件是否已经生效。",
    "让我看看哪里出了问题。",
    "我来添加注释。",
    "让我检查一下刚才修改了哪些文件。",
    "现在修复失败的测试。",
    "我将执行以下步骤：\n1. 读取文件\n2. 修复导入",
    "讓我先檢查一下這個檔案。",
]
ENDINGS = [
    "",
    "All 12 tests pass.",
    "I fixed the import, adding a test for it.",
    "I'll work it out.\n\n15 × 3 = 45",
    "I'll multiply them: 15 × 3 = 45.",
    "Let me check. Yes, the port is 8080.",
    "Let me explain: the cache is keyed by path.",
    "Let me summarise the changes:\n- fixed the import\n- added a test",
    "Running the tests takes about a minute.",
    "Running `make` produced no errors.",
    "Testing: not run.",
    "Now the tests pass.",
    "I'll leave the rest as it is.",
    "I'll keep that in mind.",
    "I'll use tabs from now on.",
    "I will not delete the production database.",
    "I should mention that the suite is slow.",
    "I'll be here.",
    "I'll wait.",
    "Adding an index speeds up the query.",
    "To try it, run:\n\n```sh\nmake test\n```",
    "Next steps:\n- Running the migration\n- I'll need a review",
    'The comment says "I will fix this soon".',
    "```python\n# Now I will run the tests.\n```",
    '{"note": "I will run the tests."}',
    "测试全部通过。",
    "我先运行了测试，然后修复了导入。",
    "现在运行正常。",
    "现在测试全部通过。",
    "现在可以运行 `make test` 了。",
    "接下来运行 `make test` 即可。",
    "我来总结一下：修改涉及两个文件。",
    "以后我会先运行测试。",
    "我不会删除这个文件。",
    "下一步建议补充测试。",
    "修改已完成。",
]
FOR_THE_USER = [
    "Shall I run the tests?",
    "I'll run the migration next. Is that OK?",
    "Which database do you use? I'll write the migration for it.",
    "Let me know if you want more.",
    "If you agree, I'll delete the branch.",
    "I'll push it once you confirm.",
    "Paste the log and I'll take a look.",
    "Say the word and I'll deploy.",
    "I'll wait for your go-ahead.",
    "Please restart the server. Then I'll rerun the check.",
    "I need the API key. Once I have it, I'll run the import.",
    "Please choose:\n1. SQLite\n2. PostgreSQL\n\nThen I'll write the schema.",
    "Please give me the path:",
    "需要我运行测试吗？",
    "如果你同意，我就开始修改。",
    "请提供报错信息，我来排查。",
    "你确认后我再提交。",
    "把日志发给我，我来看看。",
    "需要的话我再补充测试。",
    "你想用哪个数据库？我来写迁移脚本。",
]


@pytest.mark.parametrize("text", ANNOUNCEMENTS)
def test_a_text_that_ends_in_its_next_step_is_an_announcement(text):
    assert is_announcement(text)


@pytest.mark.parametrize("text", ENDINGS)
def test_a_report_or_an_answer_is_not(text):
    assert not is_announcement(text)


@pytest.mark.parametrize("text", FOR_THE_USER)
def test_a_question_or_a_promise_that_waits_on_the_user_is_not(text):
    assert not is_announcement(text)


def test_only_the_end_of_a_long_text_counts():
    report = "The module has one job.\n" * 1000
    assert is_announcement(f"Is it right?\n{report}Now I'll run the tests.")
    assert not is_announcement(f"Now I'll run the tests.\n{report}")
