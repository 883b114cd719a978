//! Docker's rules for `user[:group]`, from the text of `/etc/passwd` and `/etc/group`.

use crate::error::{Error, Result};

/// The identity of a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    /// For `setgroups`: `gid`, then the supplementary groups.
    pub groups: Vec<u32>,
    pub home: String,
}

struct Account<'a> {
    name: &'a str,
    uid: u32,
    gid: u32,
    home: &'a str,
}

/// Resolves the value of `USER` or `--user`. Pass empty text for a file that the image lacks.
pub fn resolve_user(spec: &str, passwd: &str, group: &str) -> Result<User> {
    let (user_name, group_name) = spec.split_once(':').unwrap_or((spec, ""));
    let (uid, account) = find_user(user_name, passwd)?;
    let gid = match group_name {
        "" => account.as_ref().map_or(0, |account| account.gid),
        name => find_group(name, group)?,
    };
    let mut groups = vec![gid];
    if let (Some(account), "") = (&account, group_name) {
        for fields in records(group) {
            if let [_, _, id, members, ..] = fields[..]
                && let Ok(id) = id.parse()
                && members.split(',').any(|member| member == account.name)
                && !groups.contains(&id)
            {
                groups.push(id);
            }
        }
    }
    let home = account.map(|account| account.home).filter(|home| !home.is_empty()).unwrap_or("/");
    Ok(User { uid, gid, groups, home: home.to_owned() })
}

/// Resolves the value of `--chown` to a uid and a gid. Unlike for `USER`, a lone number is both.
pub fn resolve_owner(spec: &str, passwd: &str, group: &str) -> Result<(u32, u32)> {
    match number(spec)? {
        Some(id) => Ok((id, id)),
        None => resolve_user(spec, passwd, group).map(|user| (user.uid, user.gid)),
    }
}

fn find_user<'a>(name: &str, passwd: &'a str) -> Result<(u32, Option<Account<'a>>)> {
    let mut accounts = records(passwd).filter_map(|fields| match fields[..] {
        [name, _, uid, gid, ..] => {
            let home = fields.get(5).copied().unwrap_or_default();
            Some(Account { name, uid: uid.parse().ok()?, gid: gid.parse().ok()?, home })
        }
        _ => None,
    });
    match if name.is_empty() { Some(0) } else { number(name)? } {
        Some(uid) => Ok((uid, accounts.find(|account| account.uid == uid))),
        None => match accounts.find(|account| account.name == name) {
            Some(account) => Ok((account.uid, Some(account))),
            None if name == "root" => Ok((0, None)),
            None => Err(Error::UnknownUser(name.to_owned())),
        },
    }
}

fn find_group(name: &str, group: &str) -> Result<u32> {
    number(name)?
        .or_else(|| records(group).find(|fields| fields[0] == name)?.get(2)?.parse().ok())
        .or((name == "root").then_some(0))
        .ok_or_else(|| Error::UnknownGroup(name.to_owned()))
}

/// The id that `text` spells, or `None` for a name.
fn number(text: &str) -> Result<Option<u32>> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(None);
    }
    let id = text.parse::<i32>().ok().and_then(|id| u32::try_from(id).ok());
    id.map(Some).ok_or_else(|| Error::IdOutOfRange(text.to_owned()))
}

fn records(text: &str) -> impl Iterator<Item = Vec<&str>> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines.filter(|line| !line.starts_with('#')).map(|line| line.split(':').collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWD: &str =
        "\u{feff}root:x:0:0::/root:/bin/sh\r\n# note\r\nbroken\r\napp:x:10:20::/home/app:\r\n";
    const GROUP: &str = "staff:x:20:app\r\naudio:x:29:other,app\r\nvideo:x:44:apple\r\n";

    fn user(spec: &str) -> (u32, u32, Vec<u32>, String) {
        let user = resolve_user(spec, PASSWD, GROUP).unwrap();
        (user.uid, user.gid, user.groups, user.home)
    }

    #[test]
    fn users_follow_dockers_rules() {
        assert_eq!(user(""), (0, 0, vec![0], "/root".into()));
        assert_eq!(user("app"), (10, 20, vec![20, 29], "/home/app".into()));
        assert_eq!(user("10"), user("app"));
        assert_eq!(user("app:video"), (10, 44, vec![44], "/home/app".into()));
        assert_eq!(user("77"), (77, 0, vec![0], "/".into()));
        assert_eq!(user(":5"), (0, 5, vec![5], "/root".into()));
        assert_eq!(resolve_user("root:root", "", "").unwrap().uid, 0);
    }

    #[test]
    fn a_lone_number_is_also_the_group_of_an_owner() {
        assert_eq!(resolve_owner("10", PASSWD, GROUP), Ok((10, 10)));
        assert_eq!(resolve_owner("app", PASSWD, GROUP), Ok((10, 20)));
        assert_eq!(resolve_owner("3:audio", PASSWD, GROUP), Ok((3, 29)));
    }

    #[test]
    fn bad_names_are_named() {
        assert_eq!(resolve_user("ghost", PASSWD, GROUP), Err(Error::UnknownUser("ghost".into())));
        assert_eq!(resolve_user("app:ghosts", PASSWD, GROUP), Err(Error::UnknownGroup("ghosts".into())));
        for id in ["-1", "4294967295"] {
            assert_eq!(resolve_user(id, PASSWD, GROUP), Err(Error::IdOutOfRange(id.into())));
        }
    }
}
