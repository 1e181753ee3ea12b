//! The route through a hosted broker: its questions, settings and passwords.

use std::{env, fmt::Display, fs, path::PathBuf, str::FromStr};

use anyhow::{Context as _, Result, ensure};
use mship_config::{BrokerUrl, Home, PublicUrl, Settings, read_if_present, write_atomically};

use super::{Plan, Session, address, dialogue::Dialogue, settings};

const GUIDE: &str = "\
This route needs a broker and a site for the app. Both can be free.
  1. Get an MQTT broker that has wss:// and retained messages, and is not a public test broker.
     At EMQX Cloud, a Serverless deployment is one. Its URL is wss://ADDRESS:8084/mqtt.
  2. Add two users there, with different passwords: 'host' for this machine, and 'phone'.
  3. Run 'mship app export DIR', and put those files on a static HTTPS site, such as GitHub Pages.
     Its address must not change, and any other page under that host name can read the app's keys.";

const WITHOUT_QUESTIONS: &str = "  \
  4. Run 'mship setup --via broker' on a terminal. Or set MSHIP_BROKER_PASSWORD and
     MSHIP_PHONE_PASSWORD, and run 'mship setup --yes --broker URL --public-url APP_ADDRESS'.";

#[derive(clap::Args)]
#[command(next_help_heading = "With --via broker")]
pub struct BrokerArgs {
    /// The broker's WebSocket address, such as wss://mqtt.example.com:8084/mqtt
    #[arg(long, value_name = "URL")]
    pub broker: Option<BrokerUrl>,

    /// This host's user there. Its password is asked for, or is MSHIP_BROKER_PASSWORD [default: host]
    #[arg(long, value_name = "NAME")]
    broker_user: Option<String>,

    /// The phones' user there. Its password is asked for, or is MSHIP_PHONE_PASSWORD [default: phone]
    #[arg(long, value_name = "NAME")]
    phone_user: Option<String>,

    /// The address of the exported app
    #[arg(long, value_name = "URL", requires = "broker")]
    public_url: Option<PublicUrl>,
}

pub fn plan(session: &Session, saved: &Settings, args: &BrokerArgs) -> Result<Plan> {
    let (dialogue, home) = (&session.dialogue, &session.context.home);
    let is_guided = dialogue.can_ask && args.broker.is_none();
    if is_guided {
        dialogue.remark(&format!("\n{GUIDE}\n"))?;
    }
    let broker =
        value(dialogue, &args.broker, &saved.broker, "--broker", "The broker's wss:// URL")?;
    ensure!(broker.is_websocket(), "a phone needs the broker's wss:// address, not {broker}");
    let login = |whose: &str, question: &str, user: &str| -> Result<(String, String)> {
        let user = match is_guided {
            true => dialogue.ask(question, user)?,
            false => user.to_owned(),
        };
        Ok((user.clone(), password(session, whose, &user)?))
    };
    let host_user = args.broker_user.as_deref().or(saved.broker_user.as_deref()).unwrap_or("host");
    let phone_user = args.phone_user.as_deref().or(saved.phone_user.as_deref()).unwrap_or("phone");
    let (host_user, host_password) = login("broker", "This host's user", host_user)?;
    let (phone_user, phone_password) = login("phone", "The phones' user", phone_user)?;
    ensure!(host_user != phone_user, "phones need a user of their own");
    ensure!(host_password != phone_password, "the two users need different passwords");
    let saved_app = saved.broker.as_ref().and(saved.public_url.clone());
    let app = value(dialogue, &args.public_url, &saved_app, "--public-url", "The app's address")?;

    let text = |text: &dyn Display| Some(text.to_string().into());
    let mut edits = vec![
        ("broker", text(&broker)),
        ("broker_user", text(&host_user)),
        ("broker_password_file", text(&password_file(home, "broker").display())),
        ("phone_user", text(&phone_user)),
        ("phone_password_file", text(&password_file(home, "phone").display())),
        ("public_url", text(&app)),
        ("phone_broker", None),
        ("tailscale", None),
    ];
    // What was meant for another broker, above all speaking unsealed, must not carry over to this one.
    let is_other = saved.broker.as_ref().is_some_and(|saved| *saved != broker);
    let is_dropped = |key: &&str| is_other || session.record.settings.contains_key(*key);
    let of_other = ["plain", "home_assistant", "broker_ca", "broker_cert", "broker_key"];
    edits.extend(of_other.into_iter().filter(is_dropped).map(|key| (key, None)));
    let changes = settings::describe(home, &edits)?;
    Ok(Plan::change(format!("link this host to the broker\n{changes}"), move |session| {
        let home = &session.context.home;
        home.prepare()?;
        for (whose, password) in [("broker", host_password), ("phone", phone_password)] {
            write_atomically(&password_file(home, whose), password.as_bytes())?;
        }
        session.needs_restart = true;
        address::switch_to(session, edits)?;
        Ok(format!("{app}, through the broker {broker}"))
    }))
}

/// What the flag gives, else what the user answers, else what is saved.
fn value<T: Clone + Display + FromStr<Err: Display>>(
    dialogue: &Dialogue,
    given: &Option<T>,
    saved: &Option<T>,
    flag: &str,
    question: &str,
) -> Result<T> {
    match given {
        Some(value) => Ok(value.clone()),
        None if dialogue.can_ask => {
            dialogue.ask(question, &saved.as_ref().map(T::to_string).unwrap_or_default())
        }
        None => {
            saved.clone().with_context(|| format!("give {flag}.\n{GUIDE}\n{WITHOUT_QUESTIONS}"))
        }
    }
}

/// From the environment, else from the user, else from an earlier run.
fn password(session: &Session, whose: &str, user: &str) -> Result<String> {
    let variable = Settings::password_variable(whose);
    let mut password = env::var(&variable).unwrap_or_default();
    if password.is_empty() && session.dialogue.can_ask {
        password = session.dialogue.ask_secret(&format!("The password of '{user}'"))?;
    }
    if password.is_empty() {
        let saved = read_if_present(&password_file(&session.context.home, whose))?;
        password = saved.unwrap_or_default();
    }
    ensure!(!password.is_empty(), "'{user}' has no password; give it in {variable}");
    Ok(password)
}

/// A service does not get the shell's variables.
fn password_file(home: &Home, whose: &str) -> PathBuf {
    home.folder().join(format!("setup-{whose}-password"))
}

/// Removes the password files that the settings no longer name.
pub fn remove_unused_passwords(home: &Home) -> Result<()> {
    let mut saved = Settings::load(home)?;
    for file in ["broker", "phone"].map(|whose| password_file(home, whose)) {
        if file.exists() && saved.files().all(|used| *used != file) {
            fs::remove_file(file)?;
        }
    }
    Ok(())
}
