//! The one rule for whether a name is that of a secret.

/// These count only as whole words, since they are also parts of `path`, `author`, `bypass` and `design`.
const WORDS: &[&str] = &["auth", "jwt", "pass", "pat", "pw", "pwd", "session", "sig"];

/// These count at the end of a word too, as in `APIKEY` and `accessToken`, and in the plural.
#[rustfmt::skip]
const ENDINGS: &[&str] = &["authorization", "bearer", "cookie", "cred", "credential", "key", "passphrase", "passwd",
    "password", "secret", "sessionid", "signature", "token"];

/// Whether an environment variable, a setting, an HTTP header or a URL's parameter of this name usually holds a secret.
///
/// ```
/// assert!(leash::is_secret_name("GITHUB_PAT") && !leash::is_secret_name("PATH"));
/// ```
pub fn is_secret_name(name: &str) -> bool {
    // Two conventions of variables alone: `PWD` is the current folder, and `*_HEADERS` is how a login gets into requests.
    if name == "PWD" {
        return false;
    } else if name.ends_with("_HEADERS") {
        return true;
    }
    let name = name.to_ascii_lowercase();
    let is_model_limit = name.contains("max") && name.contains("tokens");
    name.split(|letter: char| !letter.is_ascii_alphabetic()).any(|word| {
        let singular = word.strip_suffix('s').filter(|word| !(is_model_limit && word.ends_with("token")));
        WORDS.contains(&word) || ENDINGS.iter().any(|ending| singular.unwrap_or(word).ends_with(ending))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_their_words() {
        let secret = "MCP_GITHUB_PAT OPENAI_APIKEY OPENAI_KEY2 GEMINI_API_KEYS MCP_TOKENS PGPASSWORD MYSQL_PWD DB_PASS \
            ANTHROPIC_CUSTOM_HEADERS CLAUDE_MAX_TOKEN GOOGLE_APPLICATION_CREDENTIALS npm_config__auth Authorization \
            set-cookie x-api-key accessToken key pwd X-Amz-Signature client_secret";
        let plain = "PATH PWD OLDPWD PYTHONPATH GIT_AUTHOR_NAME GIT_ASKPASS PYTHON_KEYRING_BACKEND MAX_THINKING_TOKENS \
            CLAUDE_CODE_MAX_OUTPUT_TOKENS max_tokens maxTokens headers keyword accept design";
        for (names, expected) in [(secret, true), (plain, false)] {
            names.split_whitespace().for_each(|name| assert_eq!(is_secret_name(name), expected, "{name}"));
        }
    }
}
