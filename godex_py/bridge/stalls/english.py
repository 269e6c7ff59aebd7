"""The English phrases by which `announcements.py` judges a sentence. `chinese.py` has the same five functions."""

import re


def _pattern(verbose_text: str) -> re.Pattern[str]:
    return re.compile(verbose_text, re.IGNORECASE | re.VERBOSE)


# "I'll", "let me", "now we need to". What follows it is the step.
_INTENTION = _pattern(r"""
    \b(?: I'll | I\ (?:will|shall) | let\ me | let's | let\ us | allow\ me\ to
        | I(?:'m|\ am)\ (?:now\ |just\ )?(?:going\ to|about\ to|gonna)
        | I\ (?:now\ |still\ |also\ |first\ |just\ )?(?:need\ to|have\ to|want\ to|should|must)
        | (?:now|next|first),?\ (?:we'll|we\ will|we\ need\ to|I\ can|(?:it's\ )?time\ to)
        | we(?:'ll|\ will)\ (?:now|start|begin)
        | my\ next\ step\ is\ to | I'd\ like\ to(?=\ .*\bfirst\b)
        | ^(?:time\ to|need\ to|going\ to|about\ to|will(?!\ (?:you|do|it|th\w+)\b))
    )\s+
    (?:(?:now|just|also|first|then|next|quickly|simply|briefly),?\s+)*
""")
# What follows an intention and is no work: stopping, talking, an attitude, or a refusal.
_NO_WORK = _pattern(r"""
    (?: not | never | always | be(?!\ \w+ing\b) | have(?!\ (?:a|another|to)\b) | leave | pause | hold
      | stop(?!\ (?:the|all|that|this)) | only | \w+\ (?:no|nothing) | stick | defer | ask
      | check\ (?:back|in(?=\W*$|\ (?:with|before|first))) | confirm(?=\ before|\ first|\W*$) | escalate
      | wait(?!.*\b(?:build|tests?|command|process|server|seconds?|finish\w*|complet\w+|start|load)\b)
      | skip(?!.*\band\ (?:run|try|continue|go\ on|move\ on)\b)
      | stand\ by | stay | avoid | refrain | decline | pass | let\ you | call\ it | end | wrap\ up(?=\W*$)
      | remember | bear | keep\ (?!going|working|looking|digging|polling|waiting) | do\ (?:my\ best|better)
      | know | say | admit | mention | note | point\ out | stress | emphasi[sz]e | flag | warn | apologi[sz]e
      | explain | clarify | summari[sz]e | recap | answer | respond | reply | assume | hope | guess | go\ with
      | need\ (?!to) | (?:go|see)(?=\W*$) | see\ you | miss | chat | talk | get\ back\ to\ you
    )\b
""")
# A promise for another time, or one that may never fall due.
_NOT_NOW = _pattern(r"""
    \b(?: from\ now\ on | going\ forward | in\ (?:the\ )?future | next\ time | tomorrow | any\ ?time | whenever
        | in\ a\ (?:follow-up|later|separate) | if\ (?:needed|necessary|desired|asked|so|not) | otherwise
        | (?:for|in)\ (?:the\ rest\ of\ )?(?:this|the|our)\ (?:session|conversation) | until\ further | from\ here\ on
    )\b
    | \blater\W*$
    | ^(?:if|should)\b
""")
# The step waits for an event: "I'll push it once CI is green."
_CONDITION = _pattern(r"""
    \b(?: once(?=\ (?!more|again|to\b|and\b|with\b|per\b|for\b|so\b)) | as\ soon\ as | only\ (?:if|when|after)
        | (?:when|after)(?=\ (?:that|this|it|those|these|they)\b|\ .*\b(?:ready|green|done|merged|over|back)\W*$)
    )\b
""")
# After these, a condition belongs to what is examined or built: "I'll check what happens when it times out."
_SUBORDINATE = _pattern(r"\b(?:what|why|how|whether|which|(?<=\w\ )so|to\ (?:return|raise|handle))\b")
# The step is taken in the sentence itself: "I'll multiply: 15 * 3 = 45."
_RESULT = _pattern(r":.*\s=\s+-?\d | (?:^|[,;:—–]\ ?|\b(?:so|and|but|say)\ )the\ (?:answer|result)\ is\b")

# A step without a subject, as in a progress report: "Running the tests now."
_STEP_IN_PROGRESS = _pattern(r"""
    (?: ^ | (?:[,;:—–]|\ -)\ ? )
    (?:(?:ok|okay|alright|right|good|great|so|and|now|next|first|I'm|I\ am),?\s+)*
    (?:re-?|double-)?
    (?: add | analy[sz] | apply | build | call | check | clean | commit | compil | continu | creat | debugg | delet
      | digg | edit | examin | execut | explor | fetch | find | fix | generat | gett | grepp | implement | inspect
      | install | investigat | kick | launch | list | load | look(?!ing\ (?:good|forward)) | mak | mov | open | patch
      | poll | proceed | pull | push | read | refactor | remov | renam | replac | retry | review | runn | scann | search
      | sett | start | switch | test | trac | try | updat | verify | wir | work(?=ing\ on) | writ
    )ing\b(?!:)
""")
# With a main verb, such a word is the subject of a statement: "Running the tests takes a minute."
_MAIN_VERB = _pattern(r"""
    \b(?: is | are | was | were | has | have | had | does | did | will | would | can | could | should | may | might
        | \w+n't | cannot | takes | took | shows | gives | gave | makes | made | needs | requires | returns | yields
        | means | works | fails | passes | succeeds | prints | produces | causes | fixes\ (?:it|th\w+) | lets | helps
        | enables | raises | throws | \w+[^s\W]s\ (?:the|a|an|up|no|it)
        | (?<!the\ )(?<!a\ )(?<!an\ )\w{2,}[^e\W]ed
    )\b
    | ,\ (?:I|we|you|it|the)\b | \s=\s
""")
_PURPOSE = _pattern(r"\b(?:to|so|whether|if|that|what|why|how|where|which)\b")  # verbs after it are no main verbs
_NOW = _pattern(r"\b(?:now|next|again|re-?running|retrying|checking|trying|fixing|investigating)\b")
# A step without a verb: "Now for the tests."
_TRANSITION = _pattern(r"^(?:now\ (?:for|on\ ?to|to(?!\ be\b))|on\ to|next\ up|step\ \d+:|now\ the\ \w+\W*$)(?!\w)")

_ASIDE = _pattern(r"""
    ^(?: (?:this|that|it)(?:'ll|\ (?:will|should|may|might|could|way))
       | (?:just\ )?(?:one|a)\ (?:moment|sec|second) | give\ me\ a | please\ (?:wait|hold) | hold\ on | hang\ on
       | stand\ by | here\ (?:goes|we\ go) | I\ (?:suspect|think|expect) | (?:if|once|when)\ (?:that|this|it|they)
    )\b
    | \b(?:probably|likely|might)\b
""")
_STEPS_FOLLOW = _pattern(r"""
    \b(?: I'll | I\ will | let\ me | I\ need\ to | I(?:'m|\ am)\ going\ to )
    (?:\ now)? (?:\ do | \ [\w\ ]*\b(?:following|these)\b[\w\ ]* | \ [\w\ ]*\ by)? :$
""")
_WAITS_ON_USER = _pattern(r"""
    \b(?! (?:(?<=check\ )|(?<=see\ )) if\ you(?:\ have|\ use|\ already|(?:'re|\ are)\ using)\b )
      (?: (?:if|once|when|whenever|after|until|unless|as\ soon\ as|should|would|could|can|do|before)\ you
        | let\ me\ know | (?:tell|send|show|ping)\ me | give\ me(?!\ a\ (?:moment|sec)) | say\ (?:the\ word|so|go|yes|X)
        | please(?!\ (?:wait|hold)) | feel\ free | up\ to\ you | want\ me\ to | from\ you
        | (?:wait(?:ing)?\ (?:for|on)|await(?:ing)?|pending|need|upon|after)\ your?
        | your\ (?:approval|confirmation|go-ahead|permission|ok|signal|word) | (?:it's|that's)\ your\ call
        | (?:once|when|if|after)\ (?:approved|confirmed|provided|I\ (?:have|get|hear|receive))
        | you(?:'ll)?\ need\ to
    )\b
    # An imperative and a promise: "Paste the log and I'll take a look."
    | (?:^|[.!\n]\ ?)(?:just\ )?
      (?: paste | share | send | provide | confirm | reply | pick | choose | approve | upload | attach | drop | run
        | restart | set | add | give | point | say | type | answer | review | decide
      )\b[^\n]*\b(?:and|then)\ I(?:'ll|\ will)
""")
# The step needs someone's consent, whether or not the text says whose. A question here could run what was held back.
_CONSENT = r"""
    (?: approvals? | permission | confirmation | go[-\ ]ahead | sign-?off | consent | authori[sz]ation | clearance
      | green\ light | ok(?:ay)? | yes | decision | instructions | thumbs[-\ ]up
    )"""
_WAITS_FOR_CONSENT = _pattern(rf"""
    \b(?: a?wait\w* | need\w* | requir\w+ | get | have | obtain | ask\w* | request\w* | seek | want | like | with
        | without | pending | given | subject\ to | upon | on | after | once | until
      )\ (?!to\ go\b)(?:[\w']+\ ){{0,3}} {_CONSENT}
      (?= \W*(?:$|[.,;:!\n—–]) | \ (?:before|first|from|to|for|on|of|and|that|is|comes|arrives|here|I)\b )
    | \b{_CONSENT}\ (?:is\ |are\ )?(?:still\ )?(?:needed|required|pending)\b
    | \b(?:once|when|if|after|until|unless|needs?|must|get)\b [^.\n]{{0,40}}?
      \b(?:approve[sd]?|authori[sz]e[sd]|confirm(?:s|ed)|sign(?:s|ed)?\ off|agree[sd]|told|instructed)\b
    | \b(?:pending|after|upon)\ (?:a\ |code\ )?review\b | \bobjections?\b | \bnot\ (?:authori[sz]ed|allowed\ to)\b
    | \b(?:if|assuming|provided)\ (?:that|this|it)(?:'s|\ is|\ sounds|\ looks)\ (?:ok|okay|fine|al+\ ?right|good)\b
    | \b(?:check|confirm|verify|clear\ \w+)\ (?:\w+\ )?with\ (?:you|the\ (?:user|team|owner|maintainer))
""")
_LOOKS_UP = _pattern(r"\s* (?:let\ me|let's|I'll)\ (?:look|check|see|read|find\ out|investigate)\b (?!.*\byou)")


def states_step(sentence: str) -> bool:
    """Whether the sentence says that its writer is about to do some work."""
    return _names_step(sentence) and not _is_for_later(sentence) and not _RESULT.search(sentence)


def _is_for_later(sentence: str) -> bool:
    condition = _CONDITION.search(sentence)
    if condition and not _SUBORDINATE.search(sentence, 0, condition.start()):
        return True
    return bool(_NOT_NOW.search(sentence))


def _names_step(sentence: str) -> bool:
    for intention in _INTENTION.finditer(sentence):
        if not _NO_WORK.match(sentence, intention.end()):
            return True
    if _TRANSITION.match(sentence):
        return not _has_main_verb(sentence)
    if step := _STEP_IN_PROGRESS.search(sentence):
        # In mid-sentence, such a word usually tells how something was done: "I fixed it, adding a test."
        if step.start() > 0 and not _NOW.search(sentence, step.start()):
            return False
        return not _has_main_verb(sentence[step.end() :])
    return False


def _has_main_verb(words: str) -> bool:
    return bool(_MAIN_VERB.search(_PURPOSE.split(words, maxsplit=1)[0]))


def is_aside(sentence: str) -> bool:
    """Whether the sentence only comments on a step before it, as "This may take a minute." does."""
    return bool(_ASIDE.search(sentence))


def introduces_steps(sentence: str) -> bool:
    """Whether the list after this sentence is of steps that its writer is about to take."""
    return bool(_STEPS_FOLLOW.search(sentence)) and not _is_for_later(sentence)


def waits_on_user(text: str) -> bool:
    """Whether the text asks something of the user, or sets a condition that is theirs to meet."""
    return bool(_WAITS_ON_USER.search(text) or _WAITS_FOR_CONSENT.search(text))


def looks_up_answer(text: str) -> bool:
    """Whether the text after a question says that its writer will find the answer, as "Let me look." does."""
    return bool(_LOOKS_UP.match(text))
