//! Any agent that leash does not know. It gets steps if it honours `$SHELL`, or looks for its shell on `PATH`.

use leash::AgentFiles;

use crate::agents::profile::{ANTHROPIC, Api, GOOGLE, OPENAI, OPENROUTER, Profile, provider, usual};

#[rustfmt::skip]
pub(in crate::agents) static OTHER: Profile = Profile {
    apis: &[
        Api { moved_by: &["ANTHROPIC_BASE_URL"], ..provider("anthropic", ANTHROPIC, &["ANTHROPIC_API_KEY"]) },
        Api { moved_by: &["OPENAI_BASE_URL", "OPENAI_API_BASE"], ..provider("openai", OPENAI, &["OPENAI_API_KEY"]) },
        Api { moved_by: &["GOOGLE_GEMINI_BASE_URL"], ..provider("google", GOOGLE, &["GEMINI_API_KEY"]) },
        provider("openrouter", OPENROUTER, &["OPENROUTER_API_KEY"]),
    ],
    pass: &["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE", "GOOGLE_GEMINI_BASE_URL"],
    may_hold_keys: true,
    tells_pids: true,
    set: &[("LEASH_BRIEFING", "{briefing}")],
    ..usual(AgentFiles::UNKNOWN)
};
