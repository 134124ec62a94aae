//! The hooks that `install` gives Claude Code and Codex. `tools/hooks/` is their other end.
//!
//! Each calls the server that the client already has, so none starts a process, and all work with the image too.

use serde_json::{Value, json};

use crate::{cli::config::NAME, tools::HOOK_TOOL};

/// Longer than a call waits for history. A client goes on when a hook times out or fails.
const TIMEOUT_SECONDS: u32 = 15;

/// For `.claude/settings.local.json`. A field that an event lacks arrives empty.
pub fn for_claude_code(keeps_built_in_tools: bool) -> Value {
    if !keeps_built_in_tools {
        return json!({"hooks": {"UserPromptSubmit": [group(None, [json!({"prompt": "${prompt}"})])]}});
    }
    let call = json!({
        "tool": "${tool_name}",
        "id": "${tool_use_id}",
        "agent": "${agent_id}",
        "command": "${tool_input.command}",
        "file_path": "${tool_input.file_path}${tool_input.notebook_path}",
        "cwd": "${cwd}",
    });
    let success = json!({
        "output": "${tool_response.stdout}${tool_response.stderr}",
        "exit_remark": "${tool_response.returnCodeInterpretation}",
        "interrupted": "${tool_response.interrupted}",
        "task": "${tool_response.backgroundTaskId}${tool_response.taskId}",
        "duration_ms": "${duration_ms}",
    });
    let failure = json!({"output": "${error}", "interrupted": "${is_interrupt}", "duration_ms": "${duration_ms}"});
    let of_calls = |more| json!([group(Some("Bash|Monitor|Edit|MultiEdit|Write|NotebookEdit"), [call.clone(), more])]);
    let pause = json!([group(None, [json!({"agent": "${agent_id}", "tasks": "${background_tasks}"})])]);
    json!({"hooks": {
        "UserPromptSubmit": [group(None, [json!({"prompt": "${prompt}", "keeps_tools": "true"})])],
        "PreToolUse": of_calls(json!({})),
        "PermissionRequest": of_calls(json!({})),
        "PostToolUse": of_calls(success),
        "PostToolUseFailure": of_calls(failure),
        "PostToolBatch": pause,
        "Stop": pause,
    }})
}

/// For `.codex/config.toml`. A hook that names a field which its event lacks is not run.
pub fn for_codex(keeps_built_in_tools: bool) -> Value {
    let mut prompt = json!({"prompt": "${prompt}", "session": "${session_id}"});
    // Some models have the patch tool whatever the settings say, and a flag can lift the sandbox that refuses it.
    let mut tools = vec![("^apply_patch$", "patch")];
    if keeps_built_in_tools {
        prompt["keeps_tools"] = "true".into();
        tools.push(("^Bash$", "command"));
    }
    let of_calls = |more: Value| -> Value {
        let call = |input: &str| json!({"tool": "${tool_name}", "cwd": "${cwd}", input: "${tool_input.command}"});
        tools.iter().map(|(tool, input)| group(Some(tool), [call(input), more.clone()])).collect()
    };
    json!({"hooks": {
        "UserPromptSubmit": [group(None, [prompt])],
        "SubagentStart": [group(None, [json!({"session": "${session_id}"})])],
        "PreToolUse": of_calls(json!({"id": "${tool_use_id}"})),
        "PermissionRequest": of_calls(json!({})),
        "PostToolUse": of_calls(json!({"id": "${tool_use_id}", "output": "${tool_response}"})),
        "Stop": [group(None, [])],
        "SubagentStop": [group(None, [])],
    }})
}

/// One hook for the tools that `matcher` names. Its input has the fields of all `parts`.
fn group<const N: usize>(matcher: Option<&str>, parts: [Value; N]) -> Value {
    let mut input = json!({"event": "${hook_event_name}"});
    for (name, value) in parts.iter().filter_map(Value::as_object).flatten() {
        input[name] = value.clone();
    }
    let hook =
        json!({"type": "mcp_tool", "server": NAME, "tool": HOOK_TOOL, "input": input, "timeout": TIMEOUT_SECONDS});
    match matcher {
        Some(matcher) => json!({"matcher": matcher, "hooks": [hook]}),
        None => json!({"hooks": [hook]}),
    }
}
