//! The socket protocol over mutual TLS 1.3, for an HCM on another machine.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use openssl::ssl::{Ssl, SslContext, SslMethod, SslMode, SslVerifyMode, SslVersion};
use openssl::x509::X509VerifyResult;
use openssl::x509::verify::X509CheckFlags;
use rimm_error::{Error, ErrorKind, Explain, Result};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_openssl::SslStream;

use crate::certificates::{Credential, generation_of, read_certificate};
use crate::protocol::Link;
use crate::revocation::RevocationList;
use crate::server::{self, Service};
use crate::{Client, Hcm, accept_forever};

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(15);
const MAX_HANDSHAKES: usize = 128;
const CURE: &str =
    "Check that `rimmd hcm serve` runs there, with certificates from this authority.";

/// Trusts the folder's authority, and no other.
fn context(folder: &Path, side: &str) -> Result<SslContext> {
    let authority = read_certificate(folder, "ca")?;
    let own = Credential::load(folder, side)?;
    let build = || {
        let mut context = SslContext::builder(SslMethod::tls())?;
        context.set_min_proto_version(Some(SslVersion::TLS1_3))?;
        context.set_num_tickets(0)?;
        // A cancelled write is taken up again from a buffer that may have moved.
        context.set_mode(
            SslMode::ACCEPT_MOVING_WRITE_BUFFER
                | SslMode::ENABLE_PARTIAL_WRITE
                | SslMode::RELEASE_BUFFERS,
        );
        context.cert_store_mut().add_cert(authority)?;
        context.set_certificate(&own.certificate)?;
        context.set_private_key(&own.key)?;
        context.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        Ok::<_, openssl::error::ErrorStack>(context.build())
    };
    build().explain_as(
        ErrorKind::Invalid,
        format!("cannot use the certificates in {}", folder.display()),
        CURE,
    )
}

/// A peer that vanishes must not own the node for ever: it is dropped after about a minute.
fn tune(stream: &TcpStream) -> std::io::Result<()> {
    let (socket, probe) = (SockRef::from(stream), Duration::from_secs(15));
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(probe).with_interval(probe))?;
    socket.set_tcp_user_timeout(Some(4 * probe))?;
    stream.set_nodelay(true)
}

/// Fails unless `credentials` is a folder that [`connect`] can use.
pub fn check_credentials(credentials: &Path) -> Result<()> {
    context(credentials, "client").map(drop)
}

/// Fails unless `credentials` is a folder that [`Server::bind`] can use.
pub fn check_server_credentials(credentials: &Path) -> Result<()> {
    context(credentials, "server").and_then(|_| RevocationList::of(credentials)).map(drop)
}

/// Takes ownership of the node behind the HCM at `address`, which is `HOST:PORT`.
pub async fn connect(
    address: &str,
    credentials: &Path,
    attestation_key: Option<PathBuf>,
) -> Result<Box<dyn Hcm>> {
    let mut client = open(address, credentials).await?.with_attestation_key(attestation_key);
    client.claim(Client::claim_timeout()).await?;
    Ok(Box::new(client))
}

/// Connects without claiming the node.
pub async fn open(address: &str, credentials: &Path) -> Result<Client> {
    let Some((host, _)) = address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok())
    else {
        return Err(Error::invalid(
            format!("{address:?} is not an address"),
            "Write it as HOST:PORT.",
        ));
    };
    let host = host.trim_matches(['[', ']']);
    let doing = format!("cannot reach the HCM at {address}");
    let mut ssl =
        Ssl::new(&*context(credentials, "client")?).explain_as(ErrorKind::Tool, &doing, CURE)?;
    ssl.param_mut()
        .set_hostflags(X509CheckFlags::NO_WILDCARDS | X509CheckFlags::NEVER_CHECK_SUBJECT);
    match host.parse() {
        Ok(ip) => ssl.param_mut().set_ip(ip),
        Err(_) if host.is_empty() => {
            return Err(Error::invalid(
                format!("{address:?} has no host"),
                "Write it as HOST:PORT.",
            ));
        }
        Err(_) => ssl.param_mut().set_host(host),
    }
    .explain_as(ErrorKind::Invalid, &doing, CURE)?;
    let handshake = async {
        let tcp =
            TcpStream::connect(address).await.explain_as(ErrorKind::Unreachable, &doing, CURE)?;
        tune(&tcp).explain_as(ErrorKind::Unreachable, &doing, CURE)?;
        let mut stream = SslStream::new(ssl, tcp).explain_as(ErrorKind::Tool, &doing, CURE)?;
        let outcome = Pin::new(&mut stream).connect().await;
        match stream.ssl().verify_result() {
            X509VerifyResult::OK => {
                outcome.explain_as(ErrorKind::Unreachable, &doing, CURE).map(|()| stream)
            }
            verdict => Err(verdict).explain_as(
                ErrorKind::Untrusted,
                format!("the HCM at {address} is not trusted"),
                CURE,
            ),
        }
    };
    let stream = timeout(HANDSHAKE_WITHIN, handshake).await.explain_as(
        ErrorKind::Unreachable,
        &doing,
        CURE,
    )??;
    // In TLS 1.3, a refusal of our own certificate arrives only now.
    let greeted = Client::greeted(stream, CURE).await;
    greeted.map_err(|error| error.context(doing))
}

pub struct Server {
    listener: TcpListener,
    context: SslContext,
    revocations: Arc<RevocationList>,
}

impl Server {
    pub async fn bind(address: &str, credentials: &Path) -> Result<Self> {
        let context = context(credentials, "server")?;
        let revocations = Arc::new(RevocationList::of(credentials)?);
        let listener = TcpListener::bind(address).await.explain(
            format!("cannot listen on {address}"),
            "Give a free HOST:PORT of this machine.",
        )?;
        Ok(Self { listener, context, revocations })
    }

    pub fn address(&self) -> String {
        self.listener.local_addr().map(|address| address.to_string()).unwrap_or_default()
    }

    /// Serves for ever. `service` is asked for each client, and only once that has proved itself.
    pub async fn run<S, F>(self, service: impl Fn() -> F)
    where
        S: Service + 'static,
        F: Future<Output = Result<S>> + Send + 'static,
    {
        let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
        let next = || async {
            let place = handshakes.clone().acquire_owned().await;
            self.listener.accept().await.map(|connection| (connection, place))
        };
        accept_forever(next, |((tcp, peer), place)| {
            let (context, revocations, service) =
                (self.context.clone(), self.revocations.clone(), service());
            async move {
                let accepted = timeout(HANDSHAKE_WITHIN, accept(&context, tcp)).await;
                drop(place);
                match accepted.unwrap_or_else(|late| Err(late.into())) {
                    Ok(stream) => {
                        if let Err(error) = serve_client(stream, &revocations, service).await {
                            tracing::warn!("turned {peer} away: {error}");
                        }
                    }
                    Err(error) => tracing::warn!("refused {peer}: {error}"),
                }
            }
        })
        .await;
    }
}

/// Serves a client that has proved itself, until it leaves or its certificate is revoked.
async fn serve_client<S: Service>(
    stream: SslStream<TcpStream>,
    revocations: &RevocationList,
    service: impl Future<Output = Result<S>>,
) -> Result<()> {
    let generation = stream.ssl().peer_certificate().map_or(0, |client| generation_of(&client));
    let admitted = async { revocations.admit(generation).map(|()| service)?.await };
    match admitted.await {
        Ok(service) => tokio::select! {
            () = server::serve(stream, service) => Ok(()),
            error = revocations.until_revoked(generation) => Err(error),
        },
        Err(error) => {
            let _ = Link::new(stream).send_json(&serde_json::json!({"error": error})).await;
            Err(error)
        }
    }
}

async fn accept(context: &SslContext, tcp: TcpStream) -> std::io::Result<SslStream<TcpStream>> {
    tune(&tcp)?;
    let mut stream = SslStream::new(Ssl::new(context)?, tcp)?;
    Pin::new(&mut stream).accept().await.map_err(std::io::Error::other)?;
    Ok(stream)
}
