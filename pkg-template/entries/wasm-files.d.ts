// The forms of the wasm module that the build writes beside the bundles.
declare module "*.wasm" {
  const module: WebAssembly.Module;
  export default module;
}
declare module "*.wasm?module" {
  const module: WebAssembly.Module;
  export default module;
}
declare module "*.wasm.js" {
  const base64: string;
  export default base64;
}
declare module "*.wasm.json" {
  const base64: string;
  export default base64;
}
