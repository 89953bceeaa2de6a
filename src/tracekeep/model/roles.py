"""The 17 roles that an Item can have."""

REQUEST = "human.request"
STEERING = "human.steering"
COMMENTARY = "agent.commentary"
FINAL_ANSWER = "agent.final_answer"
REASONING = "agent.reasoning"
TOOL_CALL = "agent.tool_call"
SHELL_CALL = "agent.tool_call.shell"
DELEGATION = "agent.delegation"
TOOL_OUTPUT = "tool.output"
SUBAGENT_ACTIVITY = "subagent.activity"
SUBAGENT_REPORT = "subagent.report"
INSTRUCTIONS = "runtime.instructions"
CONTEXT = "runtime.context"
STATE = "runtime.state"
NOTICE = "runtime.notice"
COMPACTION_SUMMARY = "runtime.compaction_summary"
UNKNOWN = "runtime.unknown"

CONVERSATION = (REQUEST, STEERING, COMMENTARY, FINAL_ANSWER)
CALLS = (TOOL_CALL, SHELL_CALL, DELEGATION)
RUNTIME = (INSTRUCTIONS, CONTEXT, STATE, NOTICE, COMPACTION_SUMMARY, UNKNOWN)
ALL = (*CONVERSATION, REASONING, *CALLS, TOOL_OUTPUT, SUBAGENT_ACTIVITY, SUBAGENT_REPORT, *RUNTIME)
