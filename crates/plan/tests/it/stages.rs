use overply_image::Platform;
use overply_plan::{Base, Input, SourceId};

use crate::{CONTEXT, World, assert_refused, options, planned, try_plan};

#[test]
fn only_what_the_target_needs_is_planned_or_resolved() {
    let source = "FROM base AS Builder\nFROM missing AS unused\nFROM builder AS second\nONBUILD RUN a\n\
                  FROM second AS final\nCOPY --from=0 /a /b\nFROM missing\n";
    let (mut options, mut world) = (options(&[]), World::default());
    options.target = Some("Final".to_owned());
    let plan = try_plan(source, &options, &mut world).unwrap();
    let shape: Vec<_> = plan.stages.iter().map(|stage| (stage.name.as_str(), stage.base)).collect();
    let first = Base::Source(SourceId(0));
    assert_eq!(shape, [("builder", first), ("second", Base::Stage(0)), ("final", Base::Stage(1))]);
    assert_eq!(world.asked, ["base linux/amd64"]);
    let last = &plan.stages[2];
    assert_eq!(last.dependencies(), [0, 1]);
    assert_eq!((last.steps[0].text.as_str(), last.steps[0].span), ("ONBUILD RUN a", last.span));
    assert!(last.config.config.on_build.is_empty());

    options.target = Some("finl".to_owned());
    let error = try_plan(source, &options, &mut world).unwrap_err();
    assert_eq!(error.hint(), Some("did you mean the stage `final`?"));
}

#[test]
fn an_images_triggers_can_need_a_stage_and_declare_arguments() {
    let plan =
        planned("FROM base AS tools\nFROM triggers\n", &[("LATE", "1"), ("LAT", "1"), ("no_proxy", "a")]);
    assert_eq!(plan.stages[1].dependencies(), [0]);
    let warnings: Vec<_> = plan.warnings.iter().map(|warning| warning.message.as_str()).collect();
    assert_eq!(warnings, ["no ARG declares the build argument `LAT`; did you mean `LATE`?"]);
    assert_refused("FROM triggers\n", "FROM triggers", "cannot use `tools`");
}

#[test]
fn a_named_context_replaces_a_stage_or_an_image() {
    let source = "FROM missing AS deps\nRUN a\nFROM docker.io/library/alpine:latest\nCOPY --from=deps / /\n";
    let mut world = World { contexts: vec!["deps", "alpine"], ..World::default() };
    let plan = try_plan(source, &options(&[]), &mut world).unwrap();
    let [stage] = plan.stages.as_slice() else { panic!("{plan:?}") };
    assert_eq!(stage.base, Base::Source(CONTEXT));
    assert_eq!(stage.steps[0].op.inputs(), [Input::Source(CONTEXT)]);
    assert!(stage.config.config.env[0].starts_with("PATH=/usr/local/sbin:"));
}

#[test]
fn platforms_follow_the_flag_and_the_target() {
    let source = "FROM --platform=$BUILDPLATFORM base AS build\nARG TARGETARCH TARGETVARIANT TARGETSTAGE\n\
                  FROM base\nCOPY --from=build /a /a\n";
    let (mut options, mut world) = (options(&[]), World::default());
    options.target_platform = Some(Platform::parse("linux/arm/v7").unwrap());
    let plan = try_plan(source, &options, &mut world).unwrap();
    let platforms: Vec<_> = plan.stages.iter().map(|stage| stage.platform.to_string()).collect();
    assert_eq!(platforms, ["linux/amd64", "linux/arm/v7"]);
    let history = plan.stages[0].steps[0].created_by.as_deref();
    assert_eq!(history, Some("ARG TARGETARCH=arm TARGETVARIANT=v7 TARGETSTAGE=default"));
}

#[test]
fn the_result_keeps_its_bases_variant_in_normal_form() {
    for (source, target, expected) in [
        ("FROM variant:v2", Some("linux/amd64"), Some("v2")),
        ("FROM variant:v2", Some("linux/amd64/v3"), Some("v3")),
        ("FROM --platform=amd64 variant:v2", Some("linux/arm64"), None),
        ("FROM --platform=arm64 variant:v8", None, None),
    ] {
        let mut options = options(&[]);
        options.target_platform = target.map(|text| Platform::parse(text).unwrap());
        let plan = try_plan(source, &options, &mut World::default()).unwrap();
        assert_eq!(plan.stages[0].config.variant.as_deref(), expected, "{source} for {target:?}");
    }
}

#[test]
fn bad_references_are_marked() {
    assert_refused(
        "COPY --from=later a b\nFROM base AS later\nCOPY --from=0 a b",
        "--from=later",
        "defined before",
    );
    assert_refused("COPY --from=0 a b", "--from=0", "itself");
    assert_refused("COPY --from=$X a b", "--from=$X", "variables");
    assert_refused("FROM $NOTHING", "$NOTHING", "empty");
}

#[test]
fn other_frontends_and_bad_epochs_are_refused() {
    let attempt = |source, args| try_plan(source, &options(args), &mut World::default());
    assert!(attempt("# syntax=docker.io/docker/dockerfile:1.7-labs@sha256:00\nFROM base", &[]).is_ok());
    let error = attempt("# syntax=example.com/buildpack:1\nFROM base", &[]).unwrap_err();
    assert!(error.to_string().contains("example.com/buildpack:1"));
    assert_eq!(attempt("ARG SOURCE_DATE_EPOCH=5\nFROM base", &[]).unwrap().epoch, Some(5));
    assert!(attempt("FROM base", &[("SOURCE_DATE_EPOCH", "today")]).is_err());
}

#[test]
fn long_chains_work_and_blow_ups_are_refused() {
    let chain: String = (0..3_000).map(|index| format!("FROM s{index} AS s{}\n", index + 1)).collect();
    assert_eq!(planned(&format!("FROM base AS s0\n{chain}"), &[]).stages.len(), 3_001);
    let doubling = |times| format!("ENV a=0123456789abcdef\n{}", "ENV a=$a$a\n".repeat(times));
    assert_refused(&doubling(40), "$a$a", "limit of 1 MiB");
    assert_refused(&(doubling(15) + &"RUN x\n".repeat(300)), "RUN x", "limit of 128 MiB");
}
