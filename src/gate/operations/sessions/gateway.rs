//! The session in which the MCP gateway makes one user's calls. The gate opens it and shares it with them,
//! so they can neither close it nor write in it with their key.

use std::rc::Rc;

use super::{add_session, session_to_reuse, validate};
use crate::error::Result;
use crate::gate::operations::Gate;
use crate::gate::state::sessions::Opener;
use crate::gate::users::Caller;
use crate::makerchecker::wire::OpenProxySessionInput;
use crate::object;

impl Gate {
    /// Returns the id of this user's open session with this agent, which is opened if there is none.
    pub async fn gateway_session(self: &Rc<Self>, agent: &str, email: &str) -> Result<String> {
        self.require_open()?;
        let external_ref = format!("mcp:{agent}:{email}");
        let shared_with = vec![email.to_owned()];
        let input = OpenProxySessionInput {
            label: format!("mcp: {agent} for {email}"),
            external_ref: Some(external_ref.clone()),
            context: Some(object! { "user": email }),
            reuse: None,
            subject: None,
            on_behalf_of: Some(email.into()),
            shared_with: Some(shared_with.clone()),
        };
        let id = self.write(&Rc::new(Caller::built_in()), move |_, tx| {
            if let Some(session) =
                session_to_reuse(tx, Opener::Gateway, &external_ref, &shared_with)?
            {
                return Ok(session.id.to_string());
            }
            validate(&input)?;
            Ok(add_session(tx, &input, Opener::Gateway)?.id)
        });
        Ok(id.await?)
    }
}
