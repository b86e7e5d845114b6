//! Keeps the tables on PostgreSQL from roles that nobody chose to give them to.
//!
//! Default privileges grant each new table to other roles, as Supabase's do to `anon`. A grant does
//! not say how it came about, so one counts as unasked if it is to everybody, or to a role that the
//! owner's default privileges name. Any other is the operator's own, and stays.

use super::cells::Cells;
use crate::error::{Error, ErrorCode, Result};

/// Selects a row for each table with unasked grants: its name, their roles, and whether this role
/// may revoke them. A role that may not revoke them needs its own grant to run at all, so that one
/// is left out.
const UNASKED_GRANTS: &str = "SELECT tables.oid::regclass, \
    string_agg(DISTINCT CASE held.grantee WHEN 0 THEN 'PUBLIC' ELSE held.grantee::regrole::text END, ', '), \
    pg_has_role(relowner, 'USAGE') FROM pg_class AS tables, aclexplode(relacl) AS held \
    WHERE tables.oid IN (TABLES) \
    AND held.grantor = relowner AND held.grantee <> relowner \
    AND (pg_has_role(relowner, 'USAGE') OR pg_get_userbyid(held.grantee) <> current_user) \
    AND (held.grantee = 0 OR held.grantee IN (SELECT grantee FROM pg_default_acl, aclexplode(defaclacl) \
    WHERE defaclrole = relowner AND defaclobjtype = 'r' AND defaclnamespace IN (0, relnamespace))) \
    GROUP BY tables.oid, relowner ORDER BY tables.oid";

/// Returns `UNASKED_GRANTS` for this list of tables.
pub(super) fn unasked_grants(tables: &str) -> String {
    UNASKED_GRANTS.replace("TABLES", tables)
}

/// Returns the statements that revoke what `UNASKED_GRANTS` found, or `None` if it found no grant.
/// The server has already quoted the names.
pub(super) fn revocations(mut found: Cells) -> Result<Option<String>> {
    let mut statements = Vec::new();
    let mut may_revoke = true;
    while let (Some(table), Some(roles), Some(is_owner)) =
        (found.next(), found.next(), found.next())
    {
        statements.push(format!("REVOKE ALL ON {table} FROM {roles} CASCADE;"));
        may_revoke &= is_owner == "t";
    }
    let script = statements.join(" ");
    if !may_revoke {
        let message = format!(
            "the gate's tables are open to other roles, through default privileges or PUBLIC. As their owner, \
             grant this gate's role SELECT, INSERT, UPDATE and DELETE on them directly, and run: {script}"
        );
        return Err(Error::new(ErrorCode::StoreFailed, message));
    }
    Ok(Some(script).filter(|script| !script.is_empty()))
}
