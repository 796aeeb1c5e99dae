// Package language lets runtimes take part in the walk, so that programs show in
// their own terms. Each runtime is a package below this one, and nothing above
// names it. docs/languages.md shows how to add one.
//
// A [Runtime] recognises a file, which gives a [Program]. That is cached by the
// file's content, and shared by all tenants. A Program attaches to each process
// that maps the file, and to that process's forks, which gives an [Instance].
// The Instance is shown every sample of its process.
//
// The rest is optional. A Program that is [Sampled] has the kernel copy its state
// at each sample. One that is an unwind.RuleOpener has unwind rules in its
// file. An Instance that is a [Stepper] walks frames that no file describes.
//
// Only Recognize and the functions that are given to [Read] may block. All else
// runs under one lock, and may be run again for the same sample: see package fetch.
package language
