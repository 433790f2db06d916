//! One Redis stream for each host, read through a consumer group.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use prost::Message;
use redis::aio::MultiplexedConnection;
use redis::streams::{StreamAutoClaimReply, StreamId, StreamReadReply};
use redis::{AsyncConnectionConfig, Client, FromRedisValue, Pipeline, RedisResult};
use regatta_proto::{Delivery, Reply};

const GROUP: &str = "hosts";
const FIELD: &str = "delivery";
const BATCH: usize = 64;
/// A delivery that has gone unacknowledged for this long is made again.
const REDELIVER_AFTER_MS: u64 = 2000;
/// Acknowledged entries are deleted, so these two only trim the stream of a host that is gone.
const MAX_LENGTH: usize = 10_000;
const EXPIRY_SECONDS: i64 = 24 * 3600;
/// A reply is left unread only if whoever asked has gone.
const REPLY_EXPIRY_SECONDS: i64 = 30;
/// Longer than any read blocks.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Streams {
    client: Arc<Client>,
    /// A blocking read needs a connection to itself.
    idle: Arc<Mutex<Vec<MultiplexedConnection>>>,
}

impl Streams {
    pub fn new(url: &str) -> RedisResult<Self> {
        Ok(Self { client: Arc::new(Client::open(url)?), idle: Arc::default() })
    }

    pub async fn push(&self, host: &str, delivery: &Delivery) -> RedisResult<()> {
        let mut commands = redis::pipe();
        commands
            .cmd("XADD")
            .arg((key(host), "MAXLEN", "~", MAX_LENGTH, "*", FIELD, delivery.encode_to_vec()))
            .ignore();
        self.run(commands.expire(key(host), EXPIRY_SECONDS).ignore()).await
    }

    pub async fn read(&self, host: &str, wait: Duration) -> RedisResult<Vec<Delivery>> {
        match self.read_group(host, wait).await {
            // The first read for this host, or the first since Redis was emptied.
            Err(error)
                if ["NOGROUP", "UNBLOCKED"].iter().any(|code| error.to_string().contains(code)) =>
            {
                let mut create = redis::pipe();
                create.cmd("XGROUP").arg(("CREATE", key(host), GROUP, "0", "MKSTREAM")).ignore();
                match self.run::<()>(create.expire(key(host), EXPIRY_SECONDS).ignore()).await {
                    Err(error) if !error.to_string().contains("BUSYGROUP") => Err(error),
                    _ => self.read_group(host, wait).await,
                }
            }
            read => read,
        }
    }

    async fn read_group(&self, host: &str, wait: Duration) -> RedisResult<Vec<Delivery>> {
        let overdue = (key(host), GROUP, host, REDELIVER_AFTER_MS, "0-0", "COUNT", BATCH);
        let (overdue,): (StreamAutoClaimReply,) =
            self.run(redis::pipe().cmd("XAUTOCLAIM").arg(overdue)).await?;
        let mut entries = overdue.claimed;
        if entries.is_empty() {
            // To block for 0 ms would be to block for ever.
            let new = (
                "GROUP",
                GROUP,
                host,
                "COUNT",
                BATCH,
                "BLOCK",
                wait.as_millis().max(1) as u64,
                "STREAMS",
                key(host),
                ">",
            );
            let (new,): (Option<StreamReadReply>,) =
                self.run(redis::pipe().cmd("XREADGROUP").arg(new)).await?;
            entries
                .extend(new.into_iter().flat_map(|reply| reply.keys).flat_map(|stream| stream.ids));
        }
        // An entry that cannot be read is passed on without a ticket, and so is refused and acknowledged.
        let delivery = |entry: StreamId| {
            let sent = entry
                .get::<Vec<u8>>(FIELD)
                .and_then(|bytes| Delivery::decode(bytes.as_slice()).ok());
            Delivery { receipt: entry.id, ..sent.unwrap_or_default() }
        };
        Ok(entries.into_iter().map(delivery).collect())
    }

    pub async fn acknowledge(&self, host: &str, receipt: &str) -> RedisResult<()> {
        self.run(
            redis::pipe()
                .xack(key(host), GROUP, &[receipt])
                .ignore()
                .xdel(key(host), &[receipt])
                .ignore(),
        )
        .await
    }

    pub async fn reply(&self, key: &str, reply: &Reply) -> RedisResult<()> {
        let (key, mut commands) = (reply_key(key), redis::pipe());
        commands.rpush(&key, reply.encode_to_vec()).ignore();
        self.run(commands.expire(key, REPLY_EXPIRY_SECONDS).ignore()).await
    }

    pub async fn next_reply(&self, key: &str, wait: Duration) -> RedisResult<Option<Reply>> {
        let (popped,): (Option<(String, Vec<u8>)>,) =
            self.run(redis::pipe().brpop(reply_key(key), wait.as_secs_f64())).await?;
        Ok(popped.and_then(|(_, bytes)| Reply::decode(&*bytes).ok()))
    }

    /// A connection is used again only after it has answered, so a broken or abandoned one is dropped.
    async fn run<T: FromRedisValue>(&self, commands: &Pipeline) -> RedisResult<T> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop();
        let mut connection = match reused {
            Some(connection) => connection,
            None => {
                let config = AsyncConnectionConfig::new()
                    .set_response_timeout(Some(TIMEOUT))
                    .set_connection_timeout(Some(TIMEOUT));
                self.client.get_multiplexed_async_connection_with_config(&config).await?
            }
        };
        let reply = commands.query_async(&mut connection).await;
        match &reply {
            Ok(_) => idle().push(connection),
            // Whatever broke this one has broken the others too.
            Err(error) if error.is_io_error() => idle().clear(),
            Err(_) => {}
        }
        reply
    }
}

fn reply_key(key: &str) -> String {
    format!("regatta:reply:{key}")
}

fn key(host: &str) -> String {
    format!("regatta:queue:{host}")
}
