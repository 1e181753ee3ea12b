//! Builds the app in `OUT_DIR`, from its lock file, and lists its files for `src/app.rs` to embed.
//!
//! If the app cannot be built it is left out, with the cause, unless `MSHIP_REQUIRE_APP=1`.

use std::{
    env,
    error::Error,
    fmt::Write as _,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read},
    path::{Path, PathBuf},
    process::Command,
};

use flate2::{Compression, read::GzEncoder};
use walkdir::WalkDir;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const APP: &str = "app";
const NOT_SOURCES: [&str; 4] = ["node_modules", "dist", "tests", "test-results"];

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed=MSHIP_REQUIRE_APP");
    let is_required = env::var_os("MSHIP_REQUIRE_APP").is_some_and(|value| value == "1");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    // Node looks for packages in the folders above, so they can outlast each copy of the sources.
    let (packages, stage) = (out.join("packages"), out.join("packages/app"));
    copy_sources(&stage)?;
    let built = install(&packages).and_then(|()| npm(&stage, &["run", "build"]));
    let code = match built {
        Ok(()) => format!("Ok(&[{}])", list(&stage.join("dist"))?),
        Err(error) if is_required => {
            eprintln!("{error}");
            return Err("the phone app cannot be built, and MSHIP_REQUIRE_APP is set".into());
        }
        Err(error) => {
            let error = error.to_string();
            for line in format!("the phone app is left out: {error}").lines() {
                println!("cargo::warning={line}");
            }
            format!("Err(LeftOut({:?}))", error.lines().next().unwrap_or_default())
        }
    };
    Ok(fs::write(out.join("files.rs"), code)?)
}

/// Makes `stage` a fresh copy of the app's sources, and has cargo watch those alone.
fn copy_sources(stage: &Path) -> Result<()> {
    if stage.exists() {
        fs::remove_dir_all(stage)?;
    }
    let is_source = |entry: &walkdir::DirEntry| {
        entry.depth() != 1 || NOT_SOURCES.iter().all(|name| entry.file_name() != *name)
    };
    for entry in WalkDir::new(APP).into_iter().filter_entry(is_source) {
        let entry = entry?;
        if entry.depth() == 1 {
            println!("cargo::rerun-if-changed={}", entry.path().display());
        }
        let copy = stage.join(entry.path().strip_prefix(APP)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else {
            fs::write(copy, fs::read(entry.path())?)?;
        }
    }
    Ok(())
}

/// Installs the locked packages in `folder`, unless it has them.
fn install(folder: &Path) -> Result<()> {
    let (app, installed) = (Path::new(APP), folder.join("node_modules/.installed-from"));
    let lock = fs::read(app.join("package-lock.json"))?;
    if fs::read(&installed).is_ok_and(|old| old == lock) {
        return Ok(());
    }
    fs::write(folder.join("package.json"), fs::read(app.join("package.json"))?)?;
    fs::write(folder.join("package-lock.json"), &lock)?;
    let strict = ["ci", "--omit=dev", "--engine-strict", "--ignore-scripts"];
    let quick = ["--prefer-offline", "--fetch-retries=1", "--no-audit", "--no-fund"];
    npm(folder, &[strict, quick].concat())?;
    Ok(fs::write(installed, lock)?)
}

/// The first line of an error stands by itself.
fn npm(folder: &Path, args: &[&str]) -> Result<()> {
    let output = match Command::new("npm").args(args).current_dir(folder).output() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err("npm was not found")?,
        output => output?,
    };
    if !output.status.success() {
        Err(format!("'npm {}' failed\n{}", args[0], String::from_utf8_lossy(&output.stderr)))?;
    }
    Ok(())
}

/// Compresses each file in `dist`, and describes it as a `File`.
fn list(dist: &Path) -> Result<String> {
    let entries = WalkDir::new(dist).sort_by_file_name().into_iter();
    let entries = entries.collect::<walkdir::Result<Vec<_>>>()?;
    let mut code = String::new();
    for file in entries.iter().filter(|it| it.file_type().is_file()).map(|it| it.path()) {
        let (bytes, mut gzipped) = (fs::read(file)?, Vec::new());
        GzEncoder::new(&*bytes, Compression::best()).read_to_end(&mut gzipped)?;
        let gzip_file = file.with_added_extension("gz");
        fs::write(&gzip_file, gzipped)?;

        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        let etag = format!("W/\"{:x}\"", hasher.finish());
        let path = file.strip_prefix(dist)?;
        let media_type = mime_guess::from_path(file).first_or_octet_stream();
        writeln!(
            code,
            "File {{ path: {path:?}, media_type: {media_type:?}, etag: {etag:?}, \
            bytes: include_bytes!({file:?}), gzipped: include_bytes!({gzip_file:?}) }},"
        )?;
    }
    Ok(code)
}
