//! The AppArmor profile that gives leash its namespaces where only named programs get them, as on Ubuntu 24.04.

use std::path::Path;

const SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const USUAL_PATHS: [&str; 2] = ["usr/bin/leash-cli", "usr/local/bin/leash-cli"];

/// What to run, if AppArmor may be why this process gets no namespaces.
pub(crate) fn offer() -> Option<&'static str> {
    let starts = |path, text: &[u8]| std::fs::read(path).is_ok_and(|content| content.starts_with(text));
    let label = std::fs::read("/proc/self/attr/apparmor/current").unwrap_or_default();
    (starts(SWITCH, b"1") || label.ends_with(b"(enforce)\n")).then_some(
        "; AppArmor may be why. Outside a container, allow them with: leash-cli doctor --apparmor-profile | \
         sudo tee /etc/apparmor.d/leash-cli && sudo apparmor_parser --replace /etc/apparmor.d/leash-cli",
    )
}

/// The profile for the binary at this absolute path and at the usual ones. `None` if AppArmor would read the path as a
/// pattern.
pub fn apparmor_profile(binary: &Path) -> Option<String> {
    let path = binary.to_str()?.strip_prefix('/')?;
    if path.contains(|letter: char| letter.is_control() || r#""\*?[]{}^,"#.contains(letter)) {
        return None;
    }
    let paths = Vec::from_iter(USUAL_PATHS.into_iter().filter(|&usual| usual != path).chain([path])).join(",");
    Some(format!(
        "# Lets leash make user namespaces, and restricts nothing. Whoever can run these files gets them too.\n\
         abi <abi/4.0>,\n\nprofile leash-cli \"/{{{paths}}}\" flags=(unconfined) {{\n  userns,\n}}\n"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_names_each_path_once_and_no_pattern() {
        let profile = |path: &str| apparmor_profile(path.as_ref());
        assert!(profile("/usr/bin/leash-cli").unwrap().contains(r#""/{usr/local/bin/leash-cli,usr/bin/leash-cli}""#));
        assert!(profile("/opt/my tools/leash").unwrap().contains(r#",opt/my tools/leash}""#));
        for path in ["/opt/*/leash", "/opt/a,**", "/opt/a\"", "/opt/a\nb", "leash"] {
            assert_eq!(profile(path), None, "{path}");
        }
    }
}
