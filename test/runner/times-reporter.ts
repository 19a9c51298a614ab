/** Prints each file's time, slowest first. That of a real-node file includes the start of its lab. */
export default class TimesReporter {
  onTestRunEnd(modules) {
    const rows = modules
      .map((module) => ({ seconds: module.diagnostic().duration / 1000, module }))
      .sort((a, b) => b.seconds - a.seconds)
      .map(
        ({ seconds, module }) => `${seconds.toFixed(0).padStart(5)}s  ${module.state()}  ${module.relativeModuleId}`,
      );
    console.log(["", "Time of each file:", ...rows, ""].join("\n"));
  }
}
