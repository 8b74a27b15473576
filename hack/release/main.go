// Command release packs built programs into images and archives, with no Docker daemon. The Makefile runs it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	root := &cobra.Command{Use: "release", SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(newImagesCommand(), newArchiveCommand())
	return root
}

func newImagesCommand() *cobra.Command {
	var opts imageOptions
	cmd := &cobra.Command{
		Use:   "images PROGRAM...",
		Short: "Make an image of each program, as tarballs or in a registry, and the chart values that name them",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, programs []string) error {
			return opts.run(cmd.Context(), programs, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.version, "version", "dev", "the images' tag")
	flags.StringVar(&opts.registry, "registry", "", "`host/path` to push under (default: write tarballs)")
	flags.StringVar(&opts.out, "out", "dist", "`directory` for the tarballs and images.yaml")
	flags.StringToStringVar(&opts.binaries, "binaries", nil, "`arch=directory` of the built programs, for each architecture")
	flags.StringToStringVar(&opts.compilers, "cc", nil, "`arch=compiler` whose C library goes into an image that has no base")
	flags.StringToStringVar(&opts.bases, "base", nil, "`program=image` to build on (default: none)")
	return cmd
}

func newArchiveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "archive NAME.tar.gz BINARIES CONTENTS",
		Short: "Pack the directory BINARIES as NAME/bin, with what the directory CONTENTS holds beside it",
		Args:  cobra.ExactArgs(3),
		RunE:  func(_ *cobra.Command, args []string) error { return writeArchive(args[0], args[1], args[2]) },
	}
}
