//! The `oauth` key of an entry.

use std::sync::Arc;

use http::Uri;
use serde_json::Value;

use super::jwt::SigningKey;
use crate::{
    McpError,
    config::{field, ignored_keys, invalid, web_address},
};

const KEYS: [&str; 9] = [
    "assertion",
    "authServerMetadataUrl",
    "callbackPort",
    "clientId",
    "clientSecret",
    "identityProvider",
    "issuer",
    "privateKey",
    "scopes",
];
const NEEDS_BROWSER: &str = "its `oauth` has no `clientSecret`, `privateKey` or `assertion`, and signing in with a \
    browser is not supported";

/// A client that is registered with an authorization server.
#[derive(Clone)]
pub(crate) struct OAuthClient {
    pub(super) id: Option<String>,
    pub(super) secret: Option<String>,
    pub(super) key: Option<Arc<SigningKey>>,
    /// A workload's own JWT, which is traded for a token.
    pub(super) assertion: Option<String>,
    pub(super) identity_provider: Option<IdentityProvider>,
    pub(super) issuer: Option<Uri>,
    pub(super) metadata_url: Option<Uri>,
    pub(super) scopes: Vec<String>,
}

/// An organisation's identity provider, which trades a user's ID token for an assertion.
#[derive(Clone)]
pub(super) struct IdentityProvider {
    pub token_url: Uri,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub id_token: String,
}

/// An object's values, with their variables expanded.
struct Fields<'a, F>(&'a Value, &'a mut F);

impl<F: FnMut(&str) -> String> Fields<'_, F> {
    fn text(&mut self, key: &str) -> Result<Option<String>, McpError> {
        let text = match &self.0[key] {
            Value::Null => return Ok(None),
            Value::String(text) => (self.1)(text),
            _ => return Err(invalid(format!("the `{key}` of its `oauth` is not a string"))),
        };
        if text.starts_with("${") && text.ends_with('}') {
            return Err(invalid(format!("the `{key}` of its `oauth` names a variable that is not set or is withheld")));
        }
        Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    fn address(&mut self, key: &str) -> Result<Option<Uri>, McpError> {
        let problem = || invalid(format!("the `{key}` of its `oauth` is not an http:// or https:// address"));
        self.text(key)?.map(|text| web_address(&text).ok_or_else(problem)).transpose()
    }
}

fn needed<T>(value: Option<T>, key: &str) -> Result<T, McpError> {
    value.ok_or_else(|| invalid(format!("its `oauth` needs `{key}`")))
}

impl OAuthClient {
    /// `None` if there is none, or none that can sign in by itself.
    pub(crate) fn parse(
        oauth: &Value,
        fill: &mut impl FnMut(&str) -> String,
        notices: &mut Vec<String>,
    ) -> Result<Option<Self>, McpError> {
        match oauth {
            Value::Null | Value::Bool(false) => return Ok(None),
            Value::Object(_) => notices.extend(ignored_keys(oauth, &KEYS, "its `oauth`")),
            _ => return Err(invalid("its `oauth` is not a JSON object")),
        }
        let provider = oauth.get("identityProvider").map(|provider| IdentityProvider::parse(Fields(provider, fill)));
        let mut fields = Fields(oauth, fill);
        let scopes = match oauth["scopes"] {
            Value::Array(_) => field::<Vec<String>>(oauth, "scopes")?.map(|scopes| scopes.join(" ")),
            _ => fields.text("scopes")?,
        };
        let key = fields.text("privateKey")?.map(|pem| SigningKey::from_pem(&pem).map(Arc::new).map_err(invalid));
        let client = Self {
            id: fields.text("clientId")?,
            secret: fields.text("clientSecret")?,
            key: key.transpose()?,
            assertion: fields.text("assertion")?,
            identity_provider: provider.transpose()?,
            issuer: fields.address("issuer")?,
            metadata_url: fields.address("authServerMetadataUrl")?,
            scopes: scopes.unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
        };
        if client.secret.is_some() || client.key.is_some() {
            needed(client.id.as_ref(), "clientId")?;
        } else if client.assertion.is_none() && client.identity_provider.is_none() {
            notices.push(NEEDS_BROWSER.to_owned());
            return Ok(None);
        }
        Ok(Some(client))
    }

    /// The extension of the protocol that this client's grant belongs to.
    pub(crate) fn extension(&self) -> &'static str {
        match (&self.identity_provider, &self.assertion) {
            (Some(_), _) => "io.modelcontextprotocol/enterprise-managed-authorization",
            (None, Some(_)) => "io.modelcontextprotocol/auth/wif",
            (None, None) => "io.modelcontextprotocol/oauth-client-credentials",
        }
    }

    /// Each secret, under a name that shows it to be one.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        let provider = self.identity_provider.as_ref();
        let named = [
            ("client_secret", self.secret.as_deref()),
            ("assertion_token", self.assertion.as_deref()),
            ("id_token", provider.map(|provider| provider.id_token.as_str())),
            ("provider_secret", provider.and_then(|provider| provider.client_secret.as_deref())),
        ];
        named.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

impl IdentityProvider {
    fn parse(mut fields: Fields<'_, impl FnMut(&str) -> String>) -> Result<Self, McpError> {
        Ok(Self {
            token_url: needed(fields.address("tokenUrl")?, "identityProvider.tokenUrl")?,
            client_id: needed(fields.text("clientId")?, "identityProvider.clientId")?,
            client_secret: fields.text("clientSecret")?,
            id_token: needed(fields.text("idToken")?, "identityProvider.idToken")?,
        })
    }
}
