//! The options `notify` and `publicUrl`. No error message quotes a URL or a secret.

use std::cell::Cell;
use std::rc::Rc;

use base64ct::{Base64, Encoding};
use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::address::Address;
use crate::crypto::{hmac_sha256, sha256_hex};
use crate::error::{Result, excerpt};
use crate::gate::events::NotificationType;
use crate::host::{Host, LocalFuture, Millis};
use crate::http::Response;
use crate::json::{Invalid, Json, ObjectWriter, name_of};
use crate::object;

const MOST_TARGETS: usize = 16;
/// The lengths of a secret that Standard Webhooks allows.
const SECRET_BYTES: std::ops::RangeInclusive<usize> = 24..=64;

/// Posts `{ target, url, headers, body, timeoutMs }`, where `target` is an index into `notify`. The answer has
/// no body. Dropping the future aborts the request.
pub type Courier = Rc<dyn Fn(Json) -> LocalFuture<'static, Result<Response>>>;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum NotifyFormat {
    #[default]
    Standard,
    Slack,
}

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NotifyTarget {
    /// The URL that notifications are posted to. A `user:password@` in it is sent as Basic
    /// authentication.
    url: String,
    /// The secret that signs notifications: `whsec_` followed by 24 to 64 bytes in Base64. Without
    /// it, notifications are not signed.
    #[tsify(optional)]
    secret: Option<String>,
    /// The format of the body: Standard Webhooks, or a message for a Slack incoming webhook.
    /// Default: standard.
    #[serde(default)]
    format: NotifyFormat,
    /// The types of notification to send. Default: only approval.requested.
    #[tsify(optional)]
    #[cfg_attr(test, schemars(length(min = 1)))]
    on: Option<Vec<NotificationType>>,
    /// Includes a call's arguments in the notification, if the audit chain shows them.
    #[serde(default)]
    include_input: bool,
}

pub struct NotifyOptions {
    pub targets: Vec<NotifyTarget>,
    pub public_url: Option<String>,
}

/// One receiver's wish to hear of one type. Each has its own place in the queue, so a flood of one type
/// holds up no other.
pub struct Subscription {
    /// The id is the same on every gate, and does not change with the secret or the password.
    pub id: String,
    pub kind: NotificationType,
    pub target: usize,
    pub(super) include_input: bool,
    /// The `publicUrl` option, without a final slash.
    pub(super) public_url: Option<String>,
    /// The receiver has asked this gate to send nothing before this time.
    pub(in crate::gate) not_before: Cell<Millis>,
    address: Address,
    key: Option<Vec<u8>>,
    courier: Courier,
}

impl NotifyTarget {
    /// Checks the target and returns the key that signs its notifications, or `None` if it has no
    /// secret.
    fn validate(&self) -> Result<Option<Vec<u8>>, Invalid> {
        Invalid::unless(
            self.on.as_ref().is_none_or(|on| !on.is_empty()),
            "on",
            "must not be empty",
        )?;
        let Some(secret) = &self.secret else {
            return Ok(None);
        };
        let is_standard = self.format == NotifyFormat::Standard;
        Invalid::unless(
            is_standard,
            "secret",
            "is not used by Slack, whose URL is the secret",
        )?;
        let key = secret
            .strip_prefix("whsec_")
            .and_then(|key| Base64::decode_vec(key).ok());
        let is_sound = key
            .as_ref()
            .is_some_and(|key| SECRET_BYTES.contains(&key.len()));
        Invalid::unless(
            is_sound,
            "secret",
            "must be whsec_ and then 24 to 64 random bytes in Base64",
        )?;
        Ok(key)
    }
}

impl NotifyOptions {
    pub fn subscriptions(
        &self,
        courier: Option<Courier>,
    ) -> Result<Vec<Rc<Subscription>>, Invalid> {
        if let Some(url) = &self.public_url {
            let is_public = Address::read("publicUrl", url)?.authorization.is_none();
            Invalid::unless(is_public, "publicUrl", "must have no user name or password")?;
            Invalid::unless(
                !url.contains(['?', '#']),
                "publicUrl",
                "must not have a query or a fragment",
            )?;
        }
        Invalid::unless(
            self.targets.len() <= MOST_TARGETS,
            "notify",
            "must have at most 16 entries",
        )?;
        let mut all: Vec<Rc<Subscription>> = Vec::new();
        let Some(courier) = courier else {
            return Ok(all);
        };
        for (index, target) in self.targets.iter().enumerate() {
            let placed = |invalid: Invalid| invalid.under(index).under("notify");
            let address = Address::read("url", &target.url).map_err(placed)?;
            let key = target.validate().map_err(placed)?;
            for kind in target
                .on
                .as_deref()
                .unwrap_or(&[NotificationType::ApprovalRequested])
            {
                // The id goes on the chain, so the password is left out: it could be guessed from
                // the hash.
                let digest = sha256_hex(&[name_of(kind).as_str(), " ", &address.url].concat());
                let id = excerpt(&digest, 32);
                let is_new = all.iter().all(|earlier| earlier.id != id);
                Invalid::unless(is_new, "on", "names a type that already goes to this URL")
                    .map_err(placed)?;
                all.push(Rc::new(Subscription {
                    id: id.into(),
                    kind: *kind,
                    target: index,
                    include_input: target.include_input,
                    public_url: self
                        .public_url
                        .as_ref()
                        .map(|url| url.trim_end_matches('/').into()),
                    not_before: Cell::new(0),
                    address: address.clone(),
                    key: key.clone(),
                    courier: courier.clone(),
                }));
            }
        }
        Ok(all)
    }
}

impl Subscription {
    /// Signs and posts one notification. The timestamp comes from the host's clock and not the
    /// gate's, since the receiver compares it with its own.
    pub(in crate::gate) fn post(
        &self,
        host: &dyn Host,
        id: &str,
        body: &str,
        timeout_ms: u32,
    ) -> LocalFuture<'static, Result<Response>> {
        let timestamp = (host.now() / 1000).to_string();
        let signature = self.key.as_ref().map(|key| {
            let mac = hmac_sha256(key, &[id, ".", &timestamp, ".", body]);
            ["v1,", &Base64::encode_string(&mac)].concat()
        });
        let mut headers = ObjectWriter::default();
        headers
            .put("webhook-id", id)
            .put("webhook-timestamp", &timestamp);
        headers.put_some("authorization", self.address.authorization.as_ref());
        let headers = headers.put_some("webhook-signature", signature).finish();
        let target = self.target as u32;
        (self.courier)(
            object! { "target": target, "url": self.address.url, "headers": headers, "body": body, "timeoutMs": timeout_ms },
        )
    }
}
