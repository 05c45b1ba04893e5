//! `leash-cli verify`.

use std::future::pending;
use std::io::{self, IsTerminal};

use anyhow::Result;
use serde_json::json;
use tools::{ExecutionContext, VERIFY_SENTINEL};

use crate::calls::Calls;
use crate::options::SessionOptions;
use crate::output::{self, BAD, GOOD, STRONG, paint};

pub(crate) async fn execute(options: &SessionOptions) -> Result<u8> {
    let json = options.common.json;
    let mut context = ExecutionContext::default();
    if io::stderr().is_terminal() {
        context = context.with_progress(|step| output::eprint(&output::message(STRONG, "running", step)));
    }
    let call = Calls::for_owners_checks(options).call(&context, "verify", json!({}), pending()).await;
    let passed = call.result.ok();

    if call.is_error {
        output::eprint(&output::message(BAD, "error", &call.content));
    }
    if json {
        output::print_json(&call.result.data)?;
    } else if !call.is_error {
        let (blocks, verdict) = call.content.split_at(call.content.rfind(VERIFY_SENTINEL).unwrap_or(0));
        output::print(&format!("{blocks}{}\n", paint(if passed { GOOD } else { BAD }, verdict.trim_end())))?;
    }
    Ok(u8::from(!passed))
}
