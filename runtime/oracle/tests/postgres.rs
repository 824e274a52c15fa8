//! The way to a real PostgreSQL server: TLS, a pooler, and failures.

mod server;

use std::process::{Child, Stdio};

use rimm_oracle::*;
use server::{Postgres, eventually, first, free_port, key, one_value, raw, store};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Makes the authorities `ca` and `other`, and from `ca` a server's and a client's certificate.
const CERTIFICATES: &str = "
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2'
    for ca in ca other; do $new -nodes -subj /CN=$ca -keyout $ca.key -out $ca.pem; done
    leaf=\"$new -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE\"
    $leaf -nodes -subj /CN=db -addext subjectAltName=DNS:localhost \
        -keyout data/server.key -out data/server.crt
    $leaf -passout pass:hunter2 -subj /CN=carded -keyout client.key -out client.pem
    cat other.pem ca.pem > both.pem
    printf '[ca]\\ndefault_ca=c\\n[c]\\ndatabase=index\\ndefault_md=sha256\\n' > ca.conf
    touch index
    ca='openssl ca -config ca.conf -cert ca.pem -keyfile ca.key'
    $ca -revoke data/server.crt
    $ca -gencrl -crldays 2 -out revoked.pem
    echo 'localhost:*:postgres:worded:secret' > pgpass
    chmod 600 pgpass
    printf '%s\\n' 'local all all trust' 'hostssl all carded 127.0.0.1/32 cert' \
        'host all worded 127.0.0.1/32 scram-sha-256' 'host all all 127.0.0.1/32 trust' \
        > data/pg_hba.conf";

async fn failure(url: &str) -> String {
    Oracle::open(url).await.err().map(|error| format!("{error:?}")).unwrap_or_default()
}

#[tokio::test]
async fn a_url_connects_when_psql_does_and_each_failure_has_its_cure() {
    let server = Postgres::made(free_port());
    assert!(server.run("sh", &["-ec", CERTIFICATES]));
    server.launch("-c listen_addresses=127.0.0.1 -c ssl=on -c ssl_ca_file=../ca.pem");
    for statement in [
        "CREATE USER worded SUPERUSER PASSWORD 'secret'; CREATE USER carded SUPERUSER",
        "CREATE USER humble; CREATE USER reader SUPERUSER; CREATE USER crowd CONNECTION LIMIT 0",
        "ALTER USER reader SET default_transaction_read_only = on",
    ] {
        raw(&server.url(), statement).await.unwrap();
    }
    let url = |text: &str| {
        let text = text.replace("~", &server.folder().to_string_lossy());
        let (place, query) = text.split_once('?').unwrap_or((&text, "connect_timeout=30"));
        format!("postgres://{place}:{}/postgres?{query}", server.port)
    };
    assert!(failure(&url("reader@localhost")).await.contains("Name the primary"));
    assert!(failure(&url("humble@localhost")).await.contains("Grant this user"));

    let card = "sslcert=~/client.pem&sslkey=~/client.key&sslpassword";
    for (text, cure) in [
        ("rimm@localhost", ""),
        ("rimm@localhost?sslmode=require", ""),
        ("rimm@localhost?sslmode=require&sslrootcert=~/ca.pem", ""),
        ("rimm@localhost?sslmode=require&sslrootcert=~/other.pem", "server's CA"),
        ("rimm@localhost?sslmode=verify-full&sslrootcert=~/both.pem", ""),
        ("rimm@localhost?sslmode=verify-full", "server's CA"),
        ("rimm@localhost?sslmode=verify-full&sslrootcert=~/none.pem", "`sslrootcert`"),
        ("rimm@127.0.0.1?sslmode=verify-ca&sslrootcert=~/ca.pem", ""),
        ("rimm@127.0.0.1?sslmode=verify-full&sslrootcert=~/ca.pem", "host name"),
        ("rimm@localhost?sslmode=verify-ca&sslrootcert=~/ca.pem&sslcrl=~/revoked.pem", "revoked"),
        ("rimm@localhost?sslmode=sure", "`sslmode`"),
        ("rimm@localhost?sslmod=require", "`sslmod`"),
        ("rimm@localhost?channel_binding=require", "`channel_binding`"),
        ("worded:secret@localhost?channel_binding=require", ""),
        ("worded:secret@localhost?channel_binding=require&sslmode=disable", "`channel_binding`"),
        ("worded@localhost?passfile=~/pgpass", ""),
        ("worded:hunter2@localhost", "the password"),
        (&format!("carded@localhost?sslmode=require&{card}=hunter2"), ""),
        (&format!("carded@localhost?sslmode=require&{card}=hunter22"), "`sslpassword`"),
        ("rimm@localhost?dbname=none", "createdb"),
        ("crowd@localhost", "limit on connections"),
        ("reader@localhost?target_session_attrs=read-write", "`target_session_attrs`"),
        ("rimm@localhost?host=~/none", "are running"),
        ("rimm@localhost?host=~/none,localhost", ""),
    ] {
        let (url, connects) = (url(text), cure.is_empty());
        let said = failure(&url).await;
        assert!(said.is_empty() == connects && said.contains(cure), "{text}: {said}");
        assert!(!said.contains("hunter2") && !said.contains("room"), "{said}");
        assert_eq!(server.run("psql", &["-wXc", "SELECT 1", &url]), connects, "psql: {text}");
    }
}

struct Bouncer(Child);

impl Drop for Bouncer {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[tokio::test]
async fn stock_pgbouncer_works_in_session_and_transaction_mode() {
    let server = Postgres::start();
    let folder = server.folder().display();
    std::fs::write(server.folder().join("users"), "\"rimm\" \"secret\"\n").unwrap();
    for (mode, size) in [("session", 20), ("transaction", 2)] {
        raw(&server.url(), &format!("CREATE DATABASE {mode}")).await.unwrap();
        let port = free_port();
        let settings = format!(
            "[databases]\n* = host={folder}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_file = users\npool_mode = {mode}\n\
             default_pool_size = {size}\n"
        );
        std::fs::write(server.folder().join("bouncer.ini"), settings).unwrap();
        let bouncer = server.command("pgbouncer").arg("bouncer.ini").stderr(Stdio::null()).spawn();
        let _bouncer = Bouncer(bouncer.expect("this test needs pgbouncer installed"));
        eventually(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()).await;

        let url = format!("postgres://rimm:secret@127.0.0.1:{port}/{mode}");
        let mut daemons = tokio::task::JoinSet::new();
        for daemon in 0..4 {
            let url = url.clone();
            daemons.spawn(async move {
                let oracle = Oracle::open(&url).await.unwrap();
                for n in 0..5 {
                    let name = format!("{daemon}-{n}");
                    store(&oracle, first(&key(&name, ""), one_value(n))).await;
                    oracle.set_node_state("a", &name, "set").await.unwrap();
                    assert_eq!(oracle.node_state("a", &name).await.unwrap().unwrap(), "set");
                    oracle.prune(0).await.unwrap();
                }
            });
        }
        daemons.join_all().await;
        assert_eq!(Oracle::open(&url).await.unwrap().baselines(None).await.unwrap().len(), 20);
    }
}

/// Relays a port of its own to `port`. A signal leaves the connections so far open, and dead.
async fn relay(port: u16) -> (u16, watch::Sender<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (own, failover) = (listener.local_addr().unwrap().port(), watch::Sender::new(()));
    let signals = failover.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut signal = signals.subscribe();
            tokio::spawn(async move {
                let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)).await else { return };
                tokio::select! {
                    biased;
                    _ = signal.changed() => std::future::pending().await,
                    _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
                }
            });
        }
    });
    (own, failover)
}

#[tokio::test]
async fn records_outlast_dead_connections_and_a_stopped_server() {
    let server = Postgres::made(free_port());
    server.launch("-c listen_addresses=127.0.0.1");
    let (port, failover) = relay(server.port).await;
    let oracle = Oracle::open(&format!("postgres://rimm@127.0.0.1:{port}/postgres")).await.unwrap();
    let set = |name| oracle.set_node_state("a", name, "");
    assert_eq!(tokio::join!(set("x"), set("y"), set("z")), (Ok(()), Ok(()), Ok(())));
    failover.send_replace(());
    assert!(set("late").await.unwrap_err().cause.contains("no answer in 10 s"));
    // The idle connections went with the one that failed.
    assert_eq!(oracle.node_state("a", "late").await, Ok(None));

    let records = oracle.node("a");
    records.reload().await.unwrap();
    server.stop();
    assert!(records.revise(first(&key("c", ""), one_value(1))));
    assert!(oracle.flush().await.is_err() && records.reload().await.is_err());
    assert_eq!(oracle.node("a").baselines("", "c").unwrap()[0].values, one_value(1));
    assert!(oracle.node("never read").baselines("", "c").is_err());

    server.launch("-c listen_addresses=127.0.0.1");
    eventually(|| oracle.trouble().is_ok()).await;
    assert_eq!(oracle.baselines(None).await.unwrap()[0].values, one_value(1));
    assert_eq!(oracle.node("never read").baselines("", "c").unwrap(), []);
}
