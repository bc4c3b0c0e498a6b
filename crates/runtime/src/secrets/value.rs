//! Tells a key or a password from a name such as `billing-service`. In doubt, a value is a secret.

/// What stands between the words of a name, a path, an address or a list.
const SEPARATORS: [char; 8] = ['-', '_', '.', '/', ':', ',', '@', ' '];
/// How well-known services start their keys.
const KEY_PREFIXES: [&str; 12] =
    ["sk-", "sk_", "rk_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "hf_", "whsec_", "xoxb-", "xoxp-"];

/// Whether a value is anything other than words and small numbers.
pub(super) fn looks_like_secret(value: &str) -> bool {
    let parts = || value.split(SEPARATORS);
    // Short parts such as `k8s` and `x86` change between letters and digits in ordinary names too.
    let changes: usize = parts().filter(|part| part.len() > 3).map(|part| runs(part).count() - 1).sum();
    KEY_PREFIXES.iter().any(|prefix| value.starts_with(prefix))
        || !parts().all(is_wordlike)
        || (changes >= 3 && changes * 4 >= parts().map(str::len).sum())
}

fn is_wordlike(part: &str) -> bool {
    let digits = part.bytes().filter(u8::is_ascii_digit).count();
    let is_mixed = digits > 0 && digits < part.len();
    let is_hexadecimal = part.bytes().all(|byte| byte.is_ascii_hexdigit());
    part.chars().all(char::is_alphanumeric)
        && digits < 10
        && !(is_mixed && part.len() >= if is_hexadecimal { 8 } else { 12 })
        && runs(part).all(|run| run.len() < 16 && (run.len() < 12 || is_pronounceable(run)))
}

/// Splits before each capital that follows a small letter, and between letters and digits.
fn runs(part: &str) -> impl Iterator<Item = &[u8]> {
    part.as_bytes().chunk_by(|before, after| {
        before.is_ascii_digit() == after.is_ascii_digit()
            && !(before.is_ascii_lowercase() && after.is_ascii_uppercase())
    })
}

fn is_pronounceable(letters: &[u8]) -> bool {
    letters.split(|letter| b"aeiouy".contains(&letter.to_ascii_lowercase())).all(|consonants| consonants.len() < 5)
}
