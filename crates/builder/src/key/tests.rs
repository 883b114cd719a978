//! The keys that a build cannot be made to repeat, because they hold a port or a random id. The digests
//! are those that a store holds. `tests/it/keys.rs` pins the rest.

use overply_image::Digest;
use overply_plan::{EmptyImages, GitUrl, Options};

use crate::key::{CacheKey, Origin, StepKey, define};
use crate::options::Layering;

const URL: &str = "http://127.0.0.1:18080/f";
const CHECKSUM: &str = "sha256:7692c3ad3540bb803c020b3aee66cd8887123234ea0c6e7143c0add73ff431ed";
const SCRATCH: Digest = Digest::from_bytes([0; 32]);

fn digest(hex: &str) -> Digest {
    format!("sha256:{hex}").parse().unwrap()
}

fn key_of(instruction: &str, origin: Digest) -> Digest {
    let dockerfile = overply_dockerfile::parse(&format!("FROM scratch\n{instruction}")).unwrap();
    let plan = overply_plan::plan(&dockerfile, &Options::default(), &mut EmptyImages).unwrap();
    let definition = define(&plan.stages[0].steps[0].op, |_| panic!("not a RUN"));
    StepKey::new(SCRATCH, definition, true).reading(&[origin, SCRATCH]).0
}

#[test]
fn downloads() {
    let pinned = key_of(&format!("ADD --checksum={CHECKSUM} {URL} /to"), Origin::Checksum(CHECKSUM).id());
    assert_eq!(pinned.hex(), "3d4223ca493910ec0946113287733ac6c2599b180e33f625f662b7887c010d8a");
    let unpinned = key_of(&format!("ADD {URL} /to"), CHECKSUM.parse().unwrap());
    assert_eq!(unpinned.hex(), "8abbed2fd5d56b5107dcba40f63dc72590cbdf275a7a8550193cb04fab36e92e");
    let [pinned, unpinned] = [Some(CHECKSUM), None].map(|checksum| CacheKey::download(URL, checksum).0);
    assert_eq!(pinned.hex(), "9174f88956c3879dde97c0130e28698e0f0a01e3ccf3d115deb586d5fd073410");
    assert_eq!(unpinned.hex(), "8a6e02dc6c741e0c790e98e77cbc40779bd3f755bd048110a99c20ca3beb974d");
}

#[test]
fn git() {
    let address = "git://127.0.0.1:18418/r.git#v1:d";
    let url = GitUrl { keep_git_dir: true, ..GitUrl::parse(address).unwrap().unwrap() };
    let id = Origin::Git { url: &url, commit: "a34cdc186170781d02aec88bc6a0e808a7f8347f" }.id();
    assert_eq!(id.hex(), "b4ef18cbe41d5d17e1615d510e1e016a190f129237731d72d8efa0a12b56abbc");
    let step = key_of(&format!("ADD --keep-git-dir {address} /to"), id);
    assert_eq!(step.hex(), "40e51feb6ccbb43a568e4241415d29a4bab87f96121dcd4787d2948a22f1c901");
}

#[test]
fn contexts() {
    let archive = Origin::Archive(digest("ba63253869d00d65320b4e91d319bee9e2b8f089c16688e9ca0ebfdf53eacbdb"));
    assert_eq!(archive.id().hex(), "c8972aa4d119842545083f48e7f6449b4335022c3dd16b2bce23bf38a81e9087");
    let dockerfile = Origin::Dockerfile(Digest::of(b"FROM scratch\n"));
    assert_eq!(dockerfile.id().hex(), "774fcc1861cc77113079217690569732ff52f6ac68d222a9be0c05245107a397");
}

#[test]
fn exports() {
    let state = digest("8dbbf585d72c6dd2753d6976d56dc973ca317fcb5fe5fe74c1efa33f328d9e10");
    let key = CacheKey::export(state, Layering::Prune, Some(7)).0;
    assert_eq!(key.hex(), "a273b1e772757820d0030746e114e300d50c91a1e0f2b3cec112f042c13a35f6");
}
