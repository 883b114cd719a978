//! Paths as reports group and spell them.

use overply_tree::TreePath;

/// The absolute path, unescaped. JSON cannot carry bytes that are not UTF-8; they become U+FFFD.
pub(crate) fn absolute(path: &[u8]) -> String {
    format!("/{}", String::from_utf8_lossy(path))
}

/// The directories above `path`, outermost first, without the root.
pub(crate) fn ancestors(path: &TreePath) -> impl Iterator<Item = &[u8]> {
    let bytes = path.as_bytes();
    (0..bytes.len()).filter(|&end| bytes[end] == b'/').map(|end| &bytes[..end])
}

/// The longest path that is, or holds, both.
pub(crate) fn common_prefix<'a>(left: &'a [u8], right: &[u8]) -> &'a [u8] {
    let same = left.iter().zip(right).take_while(|(a, b)| a == b).count();
    let ends_there = |path: &[u8]| matches!(path.get(same), None | Some(b'/'));
    if ends_there(left) && ends_there(right) {
        return &left[..same];
    }
    &left[..left[..same].iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_prefixes_end_between_components() {
        for (left, right, common) in
            [("a/b/c", "a/b/d", "a/b"), ("a/bc", "a/b", "a"), ("a", "a/b", "a"), ("ab", "ac", "")]
        {
            assert_eq!(common_prefix(left.as_bytes(), right.as_bytes()), common.as_bytes());
        }
    }
}
