"""The Chinese phrases by which `announcements.py` judges a sentence. `english.py` has the same five functions.

Chinese has no future tense. So a step is a clause with a word of intention or sequence, then a verb of work, and no
sign that the work is done. The patterns are in simplified characters; a few traditional ones are converted first.
"""

import re

_SIMPLIFIED = str.maketrans(
    "讓們來現將會運執檢測試讀寫創驗證確認調編譯構裝尋開繼續請嗎經過為後這刪復獲啟訴幫許權審該時",
    "让们来现将会运执检测试读写创验证确认调编译构装寻开继续请吗经过为后这删复获启诉帮许权审该时",
)
_HAN = re.compile("[一-鿿]")
_CLAUSE_END = re.compile("[，,；;：:]|——")

# Verbs of work: look, read, run, check, change, write, and so on.
_WORK = re.compile(
    "查|看|读|跑|改|写|修|试|找|搜|删|加|建|补|装|运行|执行|检索|验证|确认|核实|核对|分析|排除|定位|更新|编辑|调整"
    "|调用|实现|重构|替换|移除|清理|生成|编译|部署|提交|推送|拉取|获取|下载|启动|重启|打开|列出|浏览|了解|探索|处理|解决"
    "|应用|配置|设置|计算|继续|开始|着手|动手|进行|使用|对比|梳理|迁移|合并|优化|复现|回滚|切换|扫描|审阅|完善|初始化"
    "|提取|重命名|完成|拆分|恢复|还原|注释|导入|引入|比较|统计|复制|移动|转换|格式化|打印|访问|连接|发送|研究|调研"
)
# The writer as the subject, with a word of intention: "let me", "I will", "next I". "We need to" is advice.
_INTENTION = re.compile(
    "让我|(?!我们[也还]?(?:需要|[要得会]))我们?[也还就]?(?:现在|接下来|下一步|马上|立即|立刻|这就|需要|准备|打算|正在|[来将会要去得])(?!已|了)"
    "|(?:现在|接下来|下面|下一步)我们?+(?!已|的)"
)
# These may as well tell of the past: "I first", "then I", "I check".
_NARRATION = re.compile(
    "我们?(?:首先|继续|开始|直接|重新|[先再就帮给为])|(?:然后|接着|首先)我|我(?=[看查试跑](?!不)|检查)"
)
# A clause that starts with a word of sequence and has no subject: "now", "next", "first", "in the middle of".
_SEQUENCE = re.compile(
    "(?:那么?|好的?)?(?:现在|接下来|下面|下一步|接着|然后|首先|马上|这就|正在|先|再|(?=继续|开始))"
    "(?:[来去先再就要将]|需要|重新|直接|快速|逐[个一步]|(?:[把用给对为在从]|通过).{1,40}?(?=[查看读跑改写修试找搜删加建补更运执替开]))*"
)
# In a procedure, these words tell what a program does or the user should do: "it first reads X, then starts Y".
_ORDER = re.compile("首?先|然后|接着|再(?!次)")
_PROCEDURE = re.compile("[，,；;](?:然后|再|接着|随后|最后)|[时后][，,]首?先|^然后")
_BRIEFLY = re.compile("一[下遍次眼]|看看|试试")  # said of one's own next step, and hardly of a program's
_SEQUENCE_BEFORE_COMMA = re.compile("(现在|接下来|下面|下一步|接着|然后|首先)[，,：:]")
_PURPOSE = re.compile("是否|能否|有没有|确保|确认|验证|看看|看一?下|以便")  # what follows is hoped for, not reported
_DONE = re.compile("(?<![为出])了(?!解)|已(?!有)|刚才(?!的)|[看查试跑]过|发现|通过[。！]?$")
# Before the verb of work, these show that the clause is about talking, an attitude, or what will not be done.
_NO_WORK = re.compile("不|只|总结|解释|说明|介绍|回答|记住|注意|保留|保持|停|可以|能|没有|无法|的是|你(?:手动|自己)")
# Without a subject, a clause may report a state or instruct the user: "now it runs normally", "now just run X".
_STATE = re.compile(
    "正常|(?:成功|失败|完成|完毕)(?!的)|即可|就[能会可行好是]|可以|[都会是]|没有|不|如下|应该|包[含括]|返回"
    "|提[升高]|降低|^现在(?:(?:配置|测试|启动|编译|安装|运行)(?:文件|项|脚本|结果|时间|速度|过程)|使用(?!.*(?:来|工具|命令)))"
)
_NOT_NOW = re.compile("以后|今后|下次|明天|后续|将来|随时|建议|^(?:如果|若|要是)|用.{1,6}(?:回复|回答|交流)")

_ASIDE = re.compile("请?稍[等候]|这样?(?:将|会|应该|可以|就?能)|马上就好|.{0,12}可能")
_STEPS_FOLLOW = re.compile("(?:我们?(?:将|会|需要|打算|准备|要)|让我)(?:.{0,12}(?:以下|如下|下列).{0,8})?[：:]$")
_WAITS_ON_USER = re.compile(
    "(?:如果|若|要是|假如|一旦|只要|等待?|待|需要)[你您]|如需|如有|若需|如果需要|[要以]的话|告诉我|告知|发给?我|要不要|是否需要"
    "|(?<![申邀])请(?!稍|求)|麻烦|(?:确认|无误|同意|批准|回复|提供|收到|授权)(?:之|以)?后(?![端台缀续面])|吗[。！]?$"
    "|[你您].{0,12}后[，,]?我|[你您](?:可以|需要(?!的)|来决定|的(?:确认|回复|指示|决定))"
    # Consent, whether or not the text says whose.
    "|(?:得到|[获取征]得|获取|征求|等|经|需|申请|请求|有了)[^，,。\n]{0,8}(?:许可|批准|同意|授权|审批|允许|指示)"
    "(?!证|模块|逻辑|代码|接口)"
    "|(?:得到|[获取征]得|等待?|[和跟与向][你您]|用户|人工)[^，,。\n]{0,4}确认|(?:许可|审批|允许|获批|获准)(?:通过)?之?后"
)
_LOOKS_UP = re.compile(r"\s*(?:让我|我来|我先)[来先去]?(?:看|查|检查|排查)(?!.*[你您])")


def states_step(sentence: str) -> bool:
    """Whether the sentence says that its writer is about to do some work."""
    if not _is_chinese(sentence):
        return False
    sentence = _SEQUENCE_BEFORE_COMMA.sub(r"\1", sentence.translate(_SIMPLIFIED))
    if _NOT_NOW.search(sentence):
        return False
    clauses = [clause.strip() for clause in _CLAUSE_END.split(sentence)]
    is_procedure = _PROCEDURE.search(sentence) and not _BRIEFLY.search(sentence)
    for index, clause in enumerate(clauses):
        if _has_work_after(_INTENTION, clause):
            return True
        # Without a word of intention, the rest of the sentence must not show that the work is done.
        rest = _PURPOSE.split("，".join(clauses[index:]), maxsplit=1)[0]
        if _DONE.search(rest):
            continue
        if _has_work_after(_NARRATION, clause):
            return True
        if is_procedure and _ORDER.match(clause):
            continue
        if _starts_with_next_work(clause) and not _STATE.search(rest):
            return True
    return False


def _is_chinese(text: str) -> bool:
    return not text.isascii() and bool(_HAN.search(text))


def _has_work_after(opening: re.Pattern[str], clause: str) -> bool:
    opened = opening.search(clause)
    if opened is None:
        return False
    work = _WORK.search(clause, opened.end())
    return work is not None and not _NO_WORK.search(clause, opened.end(), work.start())


def _starts_with_next_work(clause: str) -> bool:
    sequence = _SEQUENCE.match(clause)
    if sequence is None:
        return False
    # Many verbs of work are the second character of a word, as 查 is of 检查.
    return bool(_WORK.match(clause, sequence.end()) or _WORK.match(clause, sequence.end() + 1))


def is_aside(sentence: str) -> bool:
    """Whether the sentence only comments on a step before it, as "请稍等。" does."""
    return _is_chinese(sentence) and bool(_ASIDE.match(sentence.translate(_SIMPLIFIED)))


def introduces_steps(sentence: str) -> bool:
    """Whether the list after this sentence is of steps that its writer is about to take."""
    sentence = sentence.translate(_SIMPLIFIED)
    return bool(_STEPS_FOLLOW.search(sentence)) and not _NOT_NOW.search(sentence)


def waits_on_user(text: str) -> bool:
    """Whether the text asks something of the user, or sets a condition that is theirs to meet."""
    return _is_chinese(text) and bool(_WAITS_ON_USER.search(text.translate(_SIMPLIFIED)))


def looks_up_answer(text: str) -> bool:
    """Whether the text after a question says that its writer will find the answer, as "让我看看。" does."""
    return bool(_LOOKS_UP.match(text.translate(_SIMPLIFIED)))
