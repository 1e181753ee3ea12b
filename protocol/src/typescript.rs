//! Generates the app's wire types and limits, and checks that the committed file is current.

use std::{collections::BTreeMap, env, fs};

use ts_rs::{Config, TS, TypeVisitor};

use crate::{
    Call, Change, Listener, Receipt, Request, Response, State, Submission, WireError, limits,
    requests::{
        export_calls,
        link::Invitation,
        operator::{FEATURES, PROTOCOL_VERSION},
        push::MessagePush,
    },
};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../phone/app/src/generated/protocol.ts");
const COMMAND: &str = "MSHIP_GENERATE=1 cargo test -p mship-protocol typescript";

/// The app cannot make `Local` requests, so their types need not derive `TS`.
macro_rules! export_call {
    ($module:ident, Local, $args:ty) => {};
    ($module:ident, $access:ident, $args:ty) => {
        $module.add_call::<$args>()
    };
}
pub(crate) use export_call;

pub(crate) struct Module {
    config: Config,
    declarations: BTreeMap<String, String>,
    calls: Vec<String>,
}

impl Module {
    pub(crate) fn add_call<C: Call<Output: TS> + TS + 'static>(&mut self) {
        self.visit::<(C, C::Output)>();
        let (args, result) = (C::name(&self.config), C::Output::name(&self.config));
        self.calls.push(format!("  {}: {{ args: {args}, result: {result} }},\n", C::OP));
    }
}

impl TypeVisitor for Module {
    /// Declares `T` and every type that it refers to.
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Built-in types have no output path, and need no declaration.
        if T::output_path().is_some() {
            let (docs, declaration) = (T::docs().unwrap_or_default(), T::decl(&self.config));
            let text = format!("{docs}export {declaration}\n\n");
            if self.declarations.insert(T::ident(&self.config), text).is_some() {
                return;
            }
        }
        T::visit_dependencies(self);
        T::visit_generics(self);
    }
}

fn generate() -> String {
    let config = Config::new().with_large_int("number");
    let mut module = Module { config, declarations: BTreeMap::new(), calls: Vec::new() };
    module.visit::<(Submission, Receipt, Change, State, Listener)>();
    module.visit::<(Request, Response, WireError, Invitation, MessagePush)>();
    export_calls(&mut module);

    let constants = [
        format!("PROTOCOL_VERSION = {PROTOCOL_VERSION}"),
        format!("FEATURES = {FEATURES:?} as const"),
        format!("TEXT_BYTES = {}", limits::TEXT_BYTES),
        format!("SUBJECT_CHARS = {}", limits::SUBJECT_CHARS),
        format!("PREVIEW_CHARS = {}", limits::PREVIEW_CHARS),
        format!("FILES = {}", limits::FILES),
        format!("FILE_BYTES = {}", limits::FILE_BYTES),
        format!("FILE_NAME_CHARS = {}", limits::FILE_NAME_CHARS),
        format!("CHUNK_BYTES = {}", limits::CHUNK_BYTES),
        format!("SMALL_CHUNK_BYTES = {}", limits::SMALL_CHUNK_BYTES),
        format!("BODY_BYTES = {}", limits::BODY_BYTES),
    ];
    let text = format!(
        "// Generated from protocol/src. Do not edit: run `{COMMAND}`.\n\n{}\n{}\
         export type Calls = {{\n{}}};",
        constants.map(|it| format!("export const {it};\n")).concat(),
        module.declarations.into_values().collect::<String>(),
        module.calls.concat(),
    );
    text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

#[test]
fn the_apps_generated_file_is_current() {
    let generated = generate();
    if env::var_os("MSHIP_GENERATE").is_some() {
        fs::write(FILE, &generated).unwrap();
    }
    let is_current = fs::read_to_string(FILE).is_ok_and(|committed| committed == generated);
    assert!(is_current, "{FILE} is out of date: run `{COMMAND}`");
}
