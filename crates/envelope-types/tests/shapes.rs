//! The JSON shapes, by example and by seeded property.

use envelope_types::*;
use proptest::collection::{btree_map, vec};
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

fn through_json<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> serde_json::Result<T> {
    serde_json::from_str(&serde_json::to_string(value)?)
}

fn any_json() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        Just(json!({"_type": "bytes", "encoding": "base64", "data": "aGk=", "len": 2})),
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        any::<u64>().prop_map(Json::from),
        any::<f64>().prop_map(Json::from),
        ".{0,8}".prop_map(Json::from),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Json::from),
            btree_map(".{0,4}", inner, 0..4).prop_map(Json::from_iter)
        ]
    })
}

prop_compose! {
    fn any_denial()(kind in select(&DenialKind::ALL), target in ".{0,8}", access in of(select(&Access::ALL)),
                    program in of(".{0,4}"), count in 1..3u64, remedy in of(".{0,4}")) -> Denial {
        let mut denial = Denial::new(kind, target, "Refused.").with_count(count);
        (denial.access, denial.program, denial.remedy) = (access, program, remedy);
        denial
    }
}

prop_compose! {
    fn any_envelope()(kind in select(&SandboxKind::ALL), text in of(".{0,8}"), flags: [bool; 3], code: Option<i32>,
                      number: Option<u64>, denials in vec(any_denial(), 0..3), notes in vec(".{0,4}", 0..2),
                      axes in vec((select(&Axis::ALL), select(&Strength::ALL)), 0..4),
                      limit in of(select(&Limit::ALL))) -> ToolEnvelope {
        let mut e = ToolEnvelope::new(kind).with_truncation(flags[0], flags[1]).with_denials(denials);
        (e.exit_code, e.signal, e.limit, e.timed_out) = (code, code, limit, code.map(|code| code < 0));
        (e.stdout, e.stderr, e.output_id, e.job_id) = (text.clone(), text.clone(), text.clone(), text);
        (e.duration_ms, e.stdout_bytes, e.stderr_bytes) = (number, number, number);
        (e.denials_dropped, e.denials_quiet) = (number.unwrap_or(0), number.unwrap_or(0));
        (e.disclosure.unbridled, e.disclosure.notes) = (flags[2], notes);
        for (axis, strength) in axes {
            e.enforcement.set(axis, strength);
            assert_eq!(e.enforcement.get(axis), Some(strength));
        }
        e
    }
}

prop_compose! {
    fn any_result()(code: i32, out in ".{0,8}", err in ".{0,8}", data in of(any_json()), row in of(".{0,4}"), spill: bool,
                    original: Option<i64>, media in of(".{0,4}"), baggage in btree_map(".{0,4}", ".{0,4}", 0..3)) -> ToolResult {
        let node = |row: String| {
            let mut node = OutputNode::new(&row).with_cells([&row]);
            (node.text, node.children) = (Some("t".into()), vec![OutputNode::new("c")]);
            node
        };
        let output = row.map(|row| OutputData::table(["a", "b"], vec![node(row)]));
        let mut result = ToolResult::failure(code, err).with_output(output).with_baggage(baggage);
        (result.stdout, result.data, result.content_type) = (out, data, media);
        result.with_did_spill(spill).with_original_code(original)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_envelope_survives_json_and_has_no_null(envelope in any_envelope()) {
        prop_assert_eq!(&through_json(&envelope)?, &envelope);
        prop_assert!(!envelope.into_json().as_object().unwrap().values().any(Json::is_null));
    }

    #[test]
    fn denied_follows_denials_whatever_was_claimed(mut envelope in any_envelope(), claim: bool) {
        let truth = !envelope.denials.is_empty();
        envelope.denied = claim;
        let mut json = envelope.into_json();
        prop_assert_eq!(json.get("denied").is_some(), truth);
        json["denied"] = claim.into();
        prop_assert_eq!(serde_json::from_value::<ToolEnvelope>(json)?.denied, truth);
    }

    #[test]
    fn a_tool_result_survives_json_and_its_twin(result in any_result()) {
        prop_assert_eq!(&through_json(&result)?, &result);
        prop_assert_eq!(ToolResult::from(ExecResult::from(result.clone())), result);
    }

    #[test]
    fn binary_output_survives_json_and_becomes_lossy_text(code: i64, bytes: Vec<u8>) {
        let mut exec = ExecResult::failure(code, bytes.clone());
        exec.data = Some(Value::Array(vec![Value::Bytes(bytes.clone())]));
        prop_assert_eq!(&through_json(&exec)?, &exec);
        let result = ToolResult::from(exec);
        prop_assert_eq!(i64::from(result.code), code.clamp(i32::MIN.into(), i32::MAX.into()));
        prop_assert_eq!(result.stderr, String::from_utf8_lossy(&bytes));
        prop_assert_eq!(&result.data.unwrap()[0]["len"], bytes.len());
    }

    #[test]
    fn no_value_shows_in_a_digest(key in "[a-z]{1,8}", secret in "[G-Z]{4,20}") {
        for args in [json!({&key: secret}), json!({&key: {&secret: [secret]}}), json!([secret]), json!(secret)] {
            prop_assert!(!args_digest(&args).contains(&secret));
        }
    }
}

#[test]
fn digests_match_the_published_vectors() {
    for (args, digest) in [
        (r#"{"path":"a.txt","content":"hi\n"}"#, "content path b3:28f264eee9b7c2c9"),
        (r#"{"z":{"b":[1,2,{"y":null,"x":true}],"a":-3},"cmd":"ls"}"#, "cmd z b3:cb8a262f097e2aad"),
        (r#"{"é":"日本語 🦀","Z":"a\"b\\c/\u0001","a":1}"#, "Z a é b3:58fa29812f86b148"),
        (r#"["b","a"]"#, "b3:b281cfa85a6584fd"),
        ("{}", "b3:6e46dd10defc9b56"),
    ] {
        assert_eq!(ToolEvent::from_call("t", &serde_json::from_str(args).unwrap(), true, None).args_digest, digest);
    }
}

#[test]
fn an_empty_envelope_claims_nothing_and_readers_forgive() {
    assert_eq!(ToolEnvelope::default().into_json(), json!({"sandbox_kind": "none"}));
    assert_eq!(serde_json::from_value::<ToolEnvelope>(json!({"later": 1})).unwrap(), ToolEnvelope::default());
    let denial: Denial = serde_json::from_value(json!({"kind": "net", "target": "a.test:80", "later": 1})).unwrap();
    assert_eq!(denial, Denial::new(DenialKind::Net, "a.test:80", ""));
}

#[test]
fn a_spill_keeps_the_real_code_once() {
    let twice = ToolResult::failure(7, "").spilled().spilled();
    assert_eq!((twice.code, twice.original_code, twice.did_spill, twice.real_code()), (3, Some(7), true, 7));
    assert_eq!(ToolResult::failure(3, "").spilled().original_code, None);
}

#[test]
fn only_trusted_json_becomes_bytes() {
    let form = json!({"_type": "bytes", "encoding": "base64", "data": "aGk=", "len": 2});
    assert_eq!(value_to_json(&Value::Bytes(b"hi".to_vec())), form);
    assert_eq!(json_to_value(form.clone()), Value::Bytes(b"hi".to_vec()));
    assert!(matches!(ExecResult::from(ToolResult::with_data("", form)).data, Some(Value::Object(_))));
}

#[test]
fn words_parse_and_a_wrong_one_lists_the_right_ones() {
    assert_eq!("fs_hide".parse(), Ok(Axis::FsHide));
    assert!(Strength::Advisory < Strength::Interceptor && Strength::Interceptor < Strength::Kernel);
    assert!("strong".parse::<Strength>().unwrap_err().to_string().ends_with("advisory, interceptor, kernel"));
}

#[test]
fn schemas_describe_every_field_and_require_none() {
    let schema = schemars::schema_for!(ToolEnvelope).to_value();
    assert!(schema["properties"].as_object().unwrap().values().all(|field| field.get("description").is_some()));
    assert!(schema.get("required").is_none());
    assert!(schemars::schema_for!(ExecResult).to_value()["$defs"]["BytesForm"].is_object());
}

#[test]
fn an_envelope_with_a_newer_leashs_words_is_read_and_claims_no_more_than_is_known() {
    let newer = serde_json::json!({
        "exit_code": 3, "sandbox_kind": "vm", "limit": "disk", "enforcement": { "net": "hardware", "gpu": "kernel" },
        "denials": [{ "kind": "device", "target": "/dev/a", "access": "map" }],
        "changes": [{ "path": "a", "kind": "renamed" }],
    });
    let read: ToolEnvelope = serde_json::from_value(newer).unwrap();
    assert_eq!((read.exit_code, read.sandbox_kind, read.limit), (Some(3), SandboxKind::Unknown, Some(Limit::Unknown)));
    assert_eq!((read.enforcement.net, read.enforcement.exec), (Some(Strength::Advisory), None));
    assert_eq!(read.denials, [Denial::new(DenialKind::Unknown, "/dev/a", "")]);
    assert_eq!(read.changes[0].kind, envelope_types::ChangeKind::Unknown);
    assert_eq!(serde_json::from_value::<ToolEnvelope>(read.clone().into_json()).unwrap(), read);
    assert!("unknown".parse::<DenialKind>().is_err(), "what a person types is still checked");
}
